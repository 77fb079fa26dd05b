"""Text from agents: parsing, masking, diffs and HTML. No Django and no network."""
