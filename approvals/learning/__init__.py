"""What reviewers did with each agent's proposals: as figures for people, and as examples for the agent."""
