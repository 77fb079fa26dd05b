"""Finds the figures of a text that appear in none of its sources. Start at `checking.check`."""
