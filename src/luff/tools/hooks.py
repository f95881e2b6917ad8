"""The user's hooks: commands or functions that get JSON, and may answer with some."""

import asyncio
import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct, field

from luff.core.events import Decision, HookKind
from luff.core.text import one_line
from luff.errors import UsageError
from luff.settings.schema import HOOK_SECONDS, suggest
from luff.threads import call_function
from luff.tools.mcp import names
from luff.tools.processes import Processes

MAX_ANSWER_BYTES = 100_000

# What each kind may decide, the strictest first.
_DECISIONS: dict[HookKind, tuple[Decision, ...]] = {
    "beforeTool": ("deny", "ask", "allow"),
    "stop": ("continue", "allow"),
}


class Hook(Struct, frozen=True):
    """`run` is a shell command, or a function from a dict to a dict or None. `docs/unattended.md` has their fields."""

    on: HookKind
    run: str | Callable[[dict[str, Any]], Any]
    tools: Collection[str] = ()  # Empty is all.
    timeout: float = HOOK_SECONDS
    cwd: str | None = None  # of a command, from the workspace

    def __post_init__(self) -> None:
        if self.on not in get_args(HookKind):
            raise UsageError(f"{self.on!r} is not a kind of hook. {suggest(str(self.on), list(get_args(HookKind)))}")
        if not (isinstance(self.run, str) or callable(self.run)) or isinstance(self.tools, str) or not self.timeout > 0:
            raise UsageError("A hook takes a command or a function, a list of tools' names, and a time-out above 0.")

    def applies(self, kind: HookKind, tool: str | None) -> bool:
        return kind == self.on and (not self.tools or tool is None or any(names.covers(it, tool) for it in self.tools))

    @property
    def name(self) -> str:
        return one_line(self.run if isinstance(self.run, str) else getattr(self.run, "__name__", "a function"), 60)


class _Answer(Struct, forbid_unknown_fields=True):
    decision: Decision | None = None
    reason: str = ""
    context: str = ""


class _HookError(Exception):
    pass


class Heard(Struct):
    """The strictest decision with its reasons, what is to be added for the model, and how any hook failed."""

    decision: Decision | None = None
    reason: str = ""
    context: str = ""
    faults: list[str] = field(default_factory=list)


async def ask(hooks: Sequence[Hook], kind: HookKind, about: Mapping[str, Any], processes: Processes) -> Heard:
    """One after another. Before a tool, one that fails denies the call, and the first denial is final."""
    heard, answers = Heard(), list[_Answer]()
    for hook in (each for each in hooks if each.applies(kind, about.get("tool"))):
        try:
            answers.append(await _answer(hook, {"hook": kind, **about}, processes))
        except _HookError as error:
            fault = f"The {kind} hook `{hook.name}` failed: {error}"
            if kind == "beforeTool":
                answers.append(_Answer("deny", fault))
            else:
                heard.faults.append(fault)
        if answers and answers[-1].decision == "deny":
            break
    decisions = [answer.decision for answer in answers]
    heard.decision = next((each for each in _DECISIONS.get(kind, ()) if each in decisions), None)
    heard.reason = "\n".join(each.reason for each in answers if each.reason and each.decision == heard.decision)
    heard.context = "\n".join(each.context for each in answers if each.context)[:MAX_ANSWER_BYTES]
    return heard


async def _answer(hook: Hook, about: dict[str, Any], processes: Processes) -> _Answer:
    try:
        async with asyncio.timeout(hook.timeout) as limit:
            if isinstance(hook.run, str):
                given = await _from_command(hook.run, hook.cwd, about, processes)
            else:
                given = await call_function(hook.run, copy.deepcopy(about))
        answer = _Answer() if given is None else msgspec.convert(given, _Answer)
    except msgspec.DecodeError as error:
        raise _HookError(f"its answer is not the JSON that is expected ({error}).") from None
    except _HookError:
        raise
    except (Exception, SystemExit) as error:
        why = f"no answer in {hook.timeout:g} s" if limit.expired() else f"{type(error).__name__}: {error}"
        raise _HookError(f"{why}.") from None
    if answer.decision not in (None, *_DECISIONS.get(hook.on, ())):
        raise _HookError(f"it cannot decide {answer.decision!r}.")
    return answer


async def _from_command(command: str, cwd: str | None, about: dict[str, Any], processes: Processes) -> object:
    given = msgspec.json.encode(about) + b"\n"
    code, output, errors = await processes.exchange(command, given, MAX_ANSWER_BYTES, cwd)
    if code:
        raise _HookError(f"exit code {code}. {one_line((errors or output).decode(errors='replace'), 500)}".strip())
    text = output.decode("utf-8-sig", "replace").strip()
    return msgspec.json.decode(text) if text else None
