"""What counts as a sign that the fast model is out of its depth."""

import pytest

from luff.core import events as ev
from luff.core.state.evidence import FAILURES, Evidence


@pytest.mark.parametrize(("stopped_by_user", "escalates"), [(False, True), (True, False)])
def test_a_job_that_the_user_stops_is_no_failure_of_the_models(stopped_by_user, escalates):
    evidence = Evidence()
    for step in range(FAILURES):
        evidence.apply(ev.StepStarted(step, "fast"))
        if stopped_by_user:
            evidence.apply(ev.JobStopRequested(f"job{step}"))
        evidence.apply(ev.ToolFinished(f"job{step}", "shell", {"command": "serve"}, "It ended.", is_error=True))
    assert bool(evidence.verdict(repeats=0)) is escalates
