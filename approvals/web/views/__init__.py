"""The review pages. A GET changes nothing, and every change goes through `approvals.actions`."""
