"""Measures Sendoff as shipped, beside LangGraph and DBOS doing the same work."""
