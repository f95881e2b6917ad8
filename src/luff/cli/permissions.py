"""What `luff permissions check` does."""

import sys
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from luff.agent import Agent
from luff.cli.exits import COMPLETED
from luff.cli.flags import Flags
from luff.cli.output import confirm, say, write, write_json
from luff.core.conversation import storable
from luff.core.verdicts import Ask, Refuse, Verdict
from luff.display import harmless
from luff.errors import UsageError


class Answer(Struct, frozen=True):
    verdict: Literal["allow", "ask", "deny"]
    reason: str
    offers: tuple[str, ...] = ()  # the rules that "always" would add


async def check(command: str, flags: Flags) -> int:
    async with Agent.of(flags.options(say, confirm, None)) as agent:
        for each in _lines() if command == "-" else [command]:
            answer = _answer_to(agent.judge(storable(each)))
            if flags.output_format == "json":
                write_json(answer)
            else:
                offers = f' "Always" would add {", ".join(answer.offers)}.' if answer.offers else ""
                write(sys.stdout, harmless(f"{answer.verdict}: {answer.reason}{offers}") + "\n")
    return COMPLETED


def _answer_to(verdict: Verdict) -> Answer:
    if isinstance(verdict, Refuse):
        return Answer("deny", verdict.reason)
    if isinstance(verdict, Ask):
        return Answer(
            "ask", verdict.reason or "It does more than read the project, and no rule allows it.", verdict.rules
        )
    return Answer("allow", "It only reads, or a rule or the approval mode allows it.")


def _lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                yield msgspec.json.decode(line.decode("utf-8-sig"), type=str)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise UsageError(f'Line {number} of standard input is not a JSON string, such as "ls -l".') from None
