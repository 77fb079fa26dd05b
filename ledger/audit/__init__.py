"""Checkpoints, verification and export of the audit trail."""
