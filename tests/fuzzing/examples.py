"""Examples for the fuzz tests. LUFF_FUZZ=20000 gives each test that many random ones, in place of the same few."""

import json
import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

EXAMPLES = int(os.environ.get("LUFF_FUZZ", 0))
fuzzed = settings(
    max_examples=EXAMPLES or 100,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
briefly_fuzzed = settings(fuzzed, max_examples=EXAMPLES or 25)
MARKS = [pytest.mark.slow, pytest.mark.timeout(120 + EXAMPLES)]

WORDS = st.sampled_from(
    [
        "error",
        "message",
        "code",
        "type",
        "status",
        "details",
        "retryDelay",
        "metadata",
        "raw",
        "text",
        "id",
        "when",
        "send",
        "429",
        "3s",
        "quota",
    ]
)
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | WORDS
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4), max_leaves=8
)
BODIES = st.binary(max_size=60) | VALUES.map(lambda value: json.dumps(value).encode())


def pieces_of(*words):
    return st.lists(st.sampled_from(words), max_size=12).map("".join)


@st.composite
def spoiled(draw, value):
    """With one part of it, at any depth, replaced."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 6)):
        value = value.copy()
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = draw(spoiled(value[key]))
        return value
    return draw(VALUES)
