"""Runs a workflow. All that a run knows is in its results, so any worker can take it up at any time."""
