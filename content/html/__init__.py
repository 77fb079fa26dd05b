"""Reads and cleans the HTML of a mail."""
