"""Graphs that read, write with a model, and propose sends, by hand or on a schedule."""
