"""What the fuzz tests in `tests/guarantees` share with `tests/growth.py`."""
