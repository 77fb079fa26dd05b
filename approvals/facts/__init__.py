"""Facts that do not come from the agent: reads that a channel names, and that Sendoff makes itself."""
