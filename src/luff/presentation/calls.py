"""How a call is shown, in every face. It is worked out from what the tool says of itself."""

from msgspec import Struct

from luff import prompts
from luff.core import text
from luff.core.events import ToolFinished
from luff.tools.shell import exit_line
from luff.tools.toolbox import traits_named
from luff.tools.traits import Arguments, Kind

LONGEST_SUBJECT = 300


class Label(Struct, frozen=True):
    verb: str  # such as "Read"
    subject: str  # such as "src/app.py"
    kind: Kind
    is_read: bool  # Its result is for the model, and a face need not show it.
    has_own_events: bool  # They show what it did: a plan, a question, the task list.


def label(name: str, arguments: Arguments) -> Label:
    traits = traits_named(name)
    in_full = " ".join(f"{key}={value}" for key, value in arguments.items())
    subject = (traits.subject(arguments) or in_full or ".") if traits.verb else in_full
    return Label(
        verb=traits.verb or name,
        subject=text.one_line(str(subject), LONGEST_SUBJECT),
        kind=traits.kind,
        is_read=traits.kind in ("read", "search"),
        has_own_events=traits.kind in ("tasks", "plan", "dialogue"),
    )


def describe(name: str, arguments: Arguments) -> str:
    """A call in a few words, such as `shell(pytest -x)`."""
    return text.describe_call(name, str(traits_named(name).subject(arguments)))


def output_of(finished: ToolFinished) -> str:
    """Its result, without the line that tells the model the exit code."""
    if finished.exit_code is None:
        return finished.result.rstrip()
    return finished.result.removesuffix(exit_line(finished.exit_code)).rstrip()


def was_stopped(finished: ToolFinished) -> bool:
    """The model is given such a call as an error, since it did not finish. To the user it is no failure."""
    has_no_outcome = finished.is_error and finished.exit_code is None
    return has_no_outcome and finished.result.endswith(prompts.phrases({}).interrupted)
