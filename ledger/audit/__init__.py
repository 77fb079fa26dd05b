"""The audit trail's checkpoints, its verification and its export."""
