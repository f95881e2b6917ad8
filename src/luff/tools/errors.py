"""How a tool says no."""


class ToolError(Exception):
    """A call cannot do what it asks. The text is for the model, and says what to do instead."""
