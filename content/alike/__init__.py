"""Texts that are mostly alike: telling that they are, what they share, and which of them stand out."""
