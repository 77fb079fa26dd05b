"""How `content.masking` finds a secret."""
