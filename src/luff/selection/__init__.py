"""The models that are open, their shared health, and the router that picks among them. `routing` has the pure rules."""
