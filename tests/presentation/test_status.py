"""What the lists of sessions say that each is doing."""

import pytest

from luff.core.summary import Summary
from luff.presentation.status import activity_of


@pytest.mark.parametrize(
    ("state", "activity"),
    [
        ({"replying": True, "jobs": {"c1"}}, "waiting for the model"),
        ({"jobs": {"c1"}}, "waiting for a job"),
        ({}, "working"),
    ],
)
def test_a_turn_is_said_to_wait_for_the_model_only_while_a_request_is_out(state, activity):
    assert activity_of(Summary("s", turn="t", **state)) == activity
