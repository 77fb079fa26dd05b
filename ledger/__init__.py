"""The record of what was proposed, approved and attempted, and the worker that delivers it."""
