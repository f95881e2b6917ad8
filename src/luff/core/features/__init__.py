"""The decisions of each feature. Each is a pure function from state to the events that should follow."""
