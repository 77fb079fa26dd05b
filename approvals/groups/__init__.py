"""Pending operations that are mostly alike, found by a job and reviewed together."""
