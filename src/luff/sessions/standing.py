"""A session's standing orders. They need only the store and the workspace, so any process can give and lift them."""

import os
import re
import shutil
from pathlib import Path

from luff import disk
from luff.core import events as ev
from luff.core import standing
from luff.core.inbox import checked_id, checked_text
from luff.core.standing import StandingOrder
from luff.errors import StoreError, UsageError
from luff.ids import new_id
from luff.sessions.mailbox import Mailbox
from luff.settings import files
from luff.settings.checkouts import in_main_project
from luff.settings.project import GUIDES, lineage, project_of
from luff.settings.schema import RULE
from luff.tools import toolbox
from luff.tools.mcp import names
from luff.tools.rule_set import Rule

MAX_RULE_CHARACTERS = 500
MAX_GUIDE_BYTES = 1_000_000


async def listed(mailbox: Mailbox) -> list[StandingOrder]:
    summary = await mailbox.summary()
    pins = [StandingOrder(id, "pin", (await mailbox.receipt(id)).text) for id in summary.pins]
    return pins + [StandingOrder(id, "forbid", rule) for id, rule in summary.forbids.items()]


async def forbid(mailbox: Mailbox, text: str, own_tools: list[str]) -> StandingOrder:
    if len(text := checked_text(text).strip()) > MAX_RULE_CHARACTERS:
        raise UsageError(f"A rule can have {MAX_RULE_CHARACTERS} characters. For a longer wish, use a pin.")
    root, tools = Path((await mailbox.summary()).workspace), [*toolbox.names_with(()), *own_tools]
    if re.fullmatch(r"[\w-]+", text) and text not in tools:  # It may be a tool of the program that runs the session.
        tools += await _tools_offered(mailbox)
    rule = as_rule(text, tools, root)
    Rule.parse(rule, tools, lineage(root), denies=True)  # It raises for one that would never match.
    await mailbox.record(lambda summary: standing.forbid(summary, new_id(), rule))
    ids = {text: id for id, text in (await mailbox.summary()).forbids.items()}
    return StandingOrder(ids.get(rule, ""), "forbid", rule)


def as_rule(text: str, tools: list[str], root: Path) -> str:
    """A rule stays as it is. A path is not to be changed, and anything else is a command that is not to be run."""
    if (written := RULE.fullmatch(text)) and (written[2] or written[1] in tools or names.is_pattern(written[1])):
        return text
    path, words = text.removeprefix("@"), text.split()
    if os.path.lexists(root / path) or (len(words) == 1 and re.search(r"[/.*\\]", path)):
        return f"write_file({_as_pattern(path)})"
    if not shutil.which(words[0]) and all(os.path.lexists(root / word.removeprefix("@")) for word in words):
        raise UsageError(
            "That is several paths. Forbid each by itself, or give one pattern in quotes, such as '*.lock'."
        )
    return f"shell({text})" if text.endswith("*") else f"shell({text} *)"


def _as_pattern(path: str) -> str:
    """What starts with `./` is not matched in other folders."""
    if path in (".", "./"):
        return "**"
    return path.removeprefix(".") if path.startswith("./") else path


async def lift(mailbox: Mailbox, id: str) -> None:
    checked_id(id, "standing order")
    await mailbox.store.record(mailbox.id, lambda summary, receipt: standing.lift(summary, id, receipt), id)


async def save(mailbox: Mailbox, id: str) -> Path:
    """For every later session of the project. Returns the file that now has it."""
    order = next((each for each in await listed(mailbox) if each.id == id), None)
    if order is None:
        raise standing.not_standing(mailbox.id, id)
    root = Path((await mailbox.summary()).workspace)
    if order.kind == "forbid":
        return files.add_rules_to_project(root, "deny", [order.text])
    return _add_to_guide(project_of(in_main_project(root)), order.text.strip())


def _add_to_guide(project: Path, text: str) -> Path:
    path = next((project / name for name in GUIDES if (project / name).is_file()), project / GUIDES[0])
    if not path.resolve().is_relative_to(project):
        raise UsageError(f"{path} leads out of the project, so nothing was added to it.")
    try:
        before = disk.read_regular(path, MAX_GUIDE_BYTES) if path.exists() else b""
        newline = "\r\n" if b"\r\n" in before else "\n"
        paragraph = (text.replace("\n", newline) + newline).encode()
        if before and not before.endswith(b"\n"):
            before += newline.encode()
        if b"\n" + paragraph not in b"\n" + before:
            disk.replace_file(path.resolve(), before + newline.encode() + paragraph if before else paragraph)
    except OSError as error:
        raise StoreError(f"Cannot add the pin to {path}: {error.strerror}.") from None
    return path


async def _tools_offered(mailbox: Mailbox) -> list[str]:
    offered: list[str] = []
    async for events in mailbox.stored():
        offered += [tool.name for event in events if isinstance(event, ev.ContextSet) for tool in event.context.tools]
    return offered
