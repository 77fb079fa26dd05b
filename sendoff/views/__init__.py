"""The views that belong to no app."""
