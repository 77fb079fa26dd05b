"""What a reviewer might miss in an operation, as plain text for any interface to escape in its own way."""
