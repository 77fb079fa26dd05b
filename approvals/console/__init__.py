"""The pages where admins run Sendoff: agents, people, channels, workers, runs and the audit trail."""
