"""How any remote is called: retry inside the breaker, within the budget of a run."""
