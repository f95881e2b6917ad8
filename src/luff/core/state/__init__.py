"""State, as folds of the journal's events. Each part has its own `apply`, and `agent.py` holds the parts together."""
