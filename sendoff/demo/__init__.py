"""`sendoff demo`: Sendoff in a throwaway home, with a test mailbox and sample operations."""
