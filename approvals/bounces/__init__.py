"""Reads the delivery reports in a mail channel's mailbox, and remembers which addresses bounced."""
