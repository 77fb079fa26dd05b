"""The pages under /workflows/."""
