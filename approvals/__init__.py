"""People, policies and decisions. Every interface goes through `approvals.actions`."""
