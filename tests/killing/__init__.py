"""Sessions of real `luff` processes that get SIGKILL. `tests/kills.py` runs many of them."""
