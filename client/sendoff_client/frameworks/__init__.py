"""Gated functions and proposals as the tools of agent frameworks. Each module needs its framework installed."""
