"""Whether a call runs, is asked about, or is refused.

In order: closed paths and deny rules refuse, in every mode, and so does plan mode. Then `yolo`, allow rules, the
session's "always" answers and the mode allow. What is left is a question. Commands, paths and web addresses each have a
judge of their own.
"""

import shlex
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from luff.core.conversation import Call
from luff.core.text import one_line
from luff.core.verdicts import Allow, Ask, HandledInCore, Refuse, Verdict
from luff.tools import path_verdicts
from luff.tools.base import Tool
from luff.tools.errors import ToolError
from luff.tools.situation import PLAN_MODE, Situation, denied_by, in_doubt
from luff.tools.toolbox import traits_named
from luff.tools.traits import Need
from luff.tools.workspace import OutsideError


class Policy(Situation, frozen=True):
    def assess(self, call: Call) -> Verdict:
        if not (tool := self.tools.get(call.name)):
            return Refuse(f"Not run: there is no tool {call.name!r}. The tools are: {', '.join(self.tools)}.")
        try:
            verdict = self._judge(tool, tool.parse(call.arguments))
        except (ToolError, OSError) as error:
            return Refuse(str(error), denied=isinstance(error, OutsideError))
        except Exception as error:  # A tool's own argument types may raise anything.
            return Refuse(f"Not run: bad arguments for {tool.name}: {type(error).__name__}: {error}")
        if isinstance(verdict, Ask) and verdict.grant in self.grants:
            return verdict.then
        return verdict

    def objection_to(self, command: str) -> str | None:
        """Why a command of the user's own may not run. It holds whether or not the agent has a shell."""
        from luff.tools import command_verdicts

        return command_verdicts.objection_to(self, command)

    def _judge(self, tool: Tool, arguments: dict[str, Any]) -> Verdict:
        needs = tool.traits.needs
        if refusal := self.denied_outright(tool.name):
            return refusal
        if Need.CORE in needs:
            return HandledInCore(arguments)
        allow = Allow(tool.traits.only_reads(arguments), subject=one_line(str(tool.traits.subject(arguments)), 300))
        names_its_changes = allow.read_only or bool(needs & (Need.WRITE | Need.STEERING))
        allow = replace(allow, watched=not names_its_changes or (not allow.read_only and self.is_hooked(tool.name)))
        is_input = Need.STEERING in needs and arguments.get("action") == "write"
        if Need.COMMAND in needs or is_input:
            from luff.tools import command_verdicts  # It loads a parser.

            return (command_verdicts.on_input if is_input else command_verdicts.on_command)(self, arguments, allow)
        if needs & Need.PATH:
            return path_verdicts.on_path(self, tool, arguments, allow)
        if Need.WEB in needs:
            from luff.tools import web_verdicts

            return web_verdicts.on_address(self, arguments["url"], allow)
        if self.mode == "plan" and not (allow.read_only or Need.STEERING in needs):
            return PLAN_MODE
        return self._judge_by_name(tool, arguments, allow)

    def _judge_by_name(self, tool: Tool, arguments: dict[str, Any], allow: Allow) -> Verdict:
        question = f"Call {tool.name} with {msgspec.json.encode(arguments, enc_hook=str).decode()}?"
        ask = Ask(allow, question, remedy=f"The user can allow it with the rule {tool.name}.")
        if self.rules.denying(tool.name) and (verdict := self._judge_namesake(tool, arguments, ask)):
            return verdict
        if not tool.traits.needs_approval or self.mode == "yolo" or self.allowed_outright(tool.name):
            return allow
        return replace(ask, preview=self.preview_of(tool, arguments), grant=f"tool:{tool.name}", rules=(tool.name,))

    def _judge_namesake(self, tool: Tool, arguments: dict[str, Any], ask: Ask) -> Refuse | Ask | None:
        """For the user's own tool with a built-in's name. Any of its arguments could be the path or the command."""
        texts = list(_texts_in(msgspec.to_builtins(arguments, enc_hook=str)))
        namesake, first_rule = traits_named(tool.name), self.rules.denying(tool.name)[0]
        if Need.COMMAND in namesake.needs:
            from luff.tools.command_verdicts import reading_of, under_deny_rules

            verdicts = [under_deny_rules(self, reading_of(self, text), ask) for text in (*texts, shlex.join(texts))]
            return max(filter(None, verdicts), key=lambda verdict: isinstance(verdict, Refuse), default=None)
        if Need.WEB in namesake.needs:
            return in_doubt(ask, f"reaches a host that the deny rule {first_rule.text} closes")
        for text in texts:
            if "\0" not in text and (rule := self.rules.denying_path(tool.name, self.workspace.spellings(text))):
                return denied_by(rule)
        if namesake.kind == "search" and Need.READ in namesake.needs:  # It reads files that no argument names.
            return in_doubt(ask, f"reads a file that the deny rule {first_rule.text} closes")
        return None


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
