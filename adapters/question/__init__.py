"""Questions that an agent puts to a person."""
