"""The judge: a model that scores a proposal for its reviewers, and decides nothing."""
