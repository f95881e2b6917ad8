"""Tools for planning, asking and delegating. Only their signatures are used: `core` answers them."""

from typing import Annotated, Literal

from msgspec import Meta

from luff.core.plan import Item, SteerClass
from luff.tools.traits import Need, described, first_of

Text = Annotated[str, Meta(min_length=1)]


@described(kind="tasks", needs=Need.CORE)
def update_plan(
    items: Annotated[list[Item | str], Meta(max_length=100), "The whole list, in order. Keep each item's id."],
    change: Annotated[SteerClass | None, "If a user's steering message is the cause: its class."] = None,
    message: Annotated[str, "If one is the cause: some words quoted from it."] = "",
) -> None:
    """Keep the task list that the user sees, for work of several steps. Update it as you start and finish items."""


@described(kind="dialogue", needs=Need.CORE)
def ask_user(question: Text, options: Annotated[tuple[str, ...], Meta(max_length=8), "Likely answers."] = ()) -> None:
    """Ask the user something that only they can decide, and wait for the answer."""


@described(kind="plan", needs=Need.CORE)
def present_plan(plan: Annotated[Text, "In Markdown."]) -> None:
    """In plan mode only: show the user your finished plan, and wait for their decision."""


@described(kind="plan", needs=Need.CORE)
def approve_plan(message: Annotated[Text, "The user's go-ahead, quoted exactly."]) -> None:
    """In plan mode only: leave the mode, because the user has said in words to go ahead with the plan last shown."""


@described("Delegate", subject=first_of("title", "task"), kind="delegate", needs=Need.CORE)
def delegate(
    task: Annotated[Text, "All that it needs to know, and what to report. It sees nothing of this conversation."],
    title: Annotated[str, "A few words, for the user."] = "",
    agent: Annotated[str, "The name of a specialist, if this tool lists any."] = "",
    read_only: Annotated[bool, "Let it read and search, and change nothing."] = False,
    worktree: Annotated[bool, "Give it its own copy of the files, merged when it ends."] = False,
) -> None:
    """Give a part of the work to a subagent, which has your tools and a fresh context, and get its report.

    Several calls in one reply work side by side: give them separate files. It suits a wide search or a large,
    independent part. Do small things yourself.
    """


@described(kind="dialogue", needs=Need.CORE)
def report_goal(
    status: Literal["met", "blocked"], summary: Annotated[Text, "How you checked it, or what is in the way."]
) -> None:
    """Say that the user's goal is met, or that you cannot take it further. Until then the turn goes on."""
