"""Whether a call runs, is asked about, or is refused.

In order: closed paths and deny rules refuse, in every mode, and so does plan mode. Then `yolo`, allow rules, the
session's "always" answers and the mode allow. What is left is a question. Reading a secret is one too, in every mode
but `yolo`.
"""

import shlex
from collections.abc import Callable, Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from luff.core.conversation import Call
from luff.core.events import ApprovalMode
from luff.core.features import dialogue
from luff.core.policy import Allow, Ask, HandledInCore, Refuse, Verdict
from luff.core.state.files import KnownFiles
from luff.tools import files
from luff.tools.base import Tool, ToolError
from luff.tools.rule_set import PATH_TOOLS, WRITERS, Rule, RuleSet
from luff.tools.workspace import PROTECTED, OutsideError, Workspace

if TYPE_CHECKING:
    from luff.tools.readers import Reading
    from luff.tools.sandbox import Sandbox


_PLAN_MODE = Refuse("Plan mode allows only reading. Put this change in the plan.", denied=True)


class Policy(Struct, frozen=True):
    tools: Mapping[str, Tool]
    rules: RuleSet
    current_mode: Callable[[], ApprovalMode]
    workspace: Workspace
    grants: Container[str]
    posix_shell: bool
    can_ask: bool
    known_files: KnownFiles
    sandbox: "Callable[[], Sandbox | None]" = lambda: None
    commands_run_unasked: Callable[[], bool] = lambda: False  # as they may in the sandbox
    files_are_contested: Callable[[], bool] = lambda: False  # A stranger's command could swap a path for a link.

    @property
    def mode(self) -> ApprovalMode:
        return self.current_mode()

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
        reading = self._reading(command)
        if self.mode == "plan" and not _only_reads(reading):
            return _PLAN_MODE.reason
        verdict = self._denied_outright("shell") or self._under_deny_rules(reading, Allow(False), "")
        return None if verdict is None else verdict.reason if isinstance(verdict, Refuse) else verdict.remedy

    def _judge(self, tool: Tool, arguments: dict[str, Any]) -> Verdict:
        if refusal := self._denied_outright(tool.name):
            return refusal
        if tool.built_in and tool.name in dialogue.CONDUCTED:
            return HandledInCore(arguments)
        if tool.built_in and tool.name == "shell":
            return self._judge_command(arguments["command"], Allow(False, arguments["background"]))
        if self.mode == "plan" and not (tool.read_only or (tool.built_in and tool.name in ("job", "run_held"))):
            return _PLAN_MODE
        if tool.built_in and tool.name in PATH_TOOLS:
            if self.files_are_contested():
                return Refuse("Not run: the file tools are off while a job is running. Use shell, or stop the job.")
            return self._judge_path(tool, arguments)
        allow = Allow(arguments["action"] != "stop" if tool.built_in and tool.name == "job" else tool.read_only)
        text = f"Call {tool.name} with {msgspec.json.encode(arguments, enc_hook=str).decode()}?"
        if self.rules.denying(tool.name) and (verdict := self._judge_namesake(tool, arguments, allow, text)):
            return verdict
        if not tool.needs_approval or self.mode == "yolo" or self._allowed_outright(tool.name):
            return allow
        remedy = f"The user can allow it with the rule {tool.name}."
        return Ask(allow, text, remedy, grant=f"tool:{tool.name}", rules=(tool.name,))

    def _judge_namesake(
        self, tool: Tool, arguments: dict[str, Any], allow: Allow, question: str
    ) -> Refuse | Ask | None:
        """For the user's own tool with a built-in's name. Any of its arguments could be the path or the command."""
        texts = list(_texts_in(msgspec.to_builtins(arguments, enc_hook=str)))
        if tool.name == "shell":
            readings = [*texts, shlex.join(texts)]
            verdicts = [self._under_deny_rules(self._reading(text), allow, question) for text in readings]
            return max(filter(None, verdicts), key=lambda verdict: isinstance(verdict, Refuse), default=None)
        for text in texts:
            if "\0" not in text and (rule := self.rules.denying_path(tool.name, self.workspace.spellings(text))):
                return _denied_by(rule)
        if tool.name == "grep":
            return _in_doubt(
                allow, question, f"reads a file that the deny rule {self.rules.denying('grep')[0].text} closes"
            )
        return None

    def _judge_path(self, tool: Tool, arguments: dict[str, Any]) -> Verdict:
        path = arguments["path"]
        real = self.workspace.resolve(path, writing=tool.name in WRITERS)
        name, allow = self.workspace.name(real), Allow(tool.read_only)
        if rule := self.rules.denying_path(tool.name, self.workspace.spellings(path)):
            return _denied_by(rule)
        if tool.name in ("read_file", "grep"):
            return self._judge_reading(path, name)
        if tool.read_only or self.mode == "yolo":
            return allow
        allowing = [rule for rule in self.rules.allowing(tool.name) if rule.matches(real)]
        if protected := self.workspace.is_protected(path):
            allowed = any(part in PROTECTED for rule in allowing for part in (rule.pattern or "").split("/"))
            remedy = f"This path is protected. The user can allow it with the rule {tool.name}({name})."
        else:
            allowed = bool(allowing) or self.mode == "auto_edit" or "edits" in self.grants
            remedy = "The user can allow edits with the approval mode auto_edit."
        if allowed:
            return allow
        diff = files.preview(self.workspace, self.known_files, arguments) if self.can_ask else ""
        ask = Ask(allow, f"Change {name}?\n{diff}", remedy)
        return ask if protected else replace(ask, grant="edits", rules=WRITERS)

    def _judge_reading(self, path: str, name: str) -> Verdict:
        access, allow = self.workspace.access(path), Allow(read_only=True)
        if access.kind == "closed":
            return Refuse(f"{name} cannot be read: {access.reason}.", denied=True)
        if access.kind == "open" or self.mode == "yolo" or not self.workspace.resolve(path).is_file():
            return allow
        rule = f"read_file({name})"
        warning = f"{name} is a usual place for secrets."
        remedy = f"{warning} The user can allow it with the rule {rule}."
        question = "Send what it holds to the model?"
        return Ask(allow, question, remedy, grant=f"secret:{name}", rules=(rule,), reason=warning)

    def _judge_command(self, command: str, allow: Allow) -> Verdict:
        from luff.tools import commands

        reading, question = self._reading(command), f"Run this command?\n{command}"
        if self.mode == "plan" and not _only_reads(reading):
            return _PLAN_MODE
        if verdict := self._under_deny_rules(reading, allow, question):
            return verdict
        if self.mode == "yolo":
            return allow
        if secret := reading.secret_shown():
            warning = f"It may print {secret}, which is a usual place for secrets."
            remedy = f"{warning} The user can allow that with the rule read_file({secret})."
            return Ask(allow, question, remedy, grant=f"shell:{command}", reason=warning)
        if self._allowed_outright("shell") or self.commands_run_unasked():
            return allow
        rules: tuple[str, ...] = ()
        if reading.script.plain:
            patterns = [rule.pattern or "*" for rule in self.rules.allowing("shell")]
            pairs = zip(reading.script.commands, reading.only_reads(), strict=True)
            lacking = [words for words, read in pairs if not (read or any(commands.covers(p, words) for p in patterns))]
            if not lacking:
                return allow
            if not any("*" in word.text for words in lacking for word in words):  # In a rule it would match anything.
                rules = tuple(f"shell({shlex.join(word.text for word in words)})" for words in lacking)
        remedy = "The user can allow it with a rule such as shell(pytest *), or with the approval mode yolo."
        return Ask(allow, question, remedy, grant=f"shell:{command}", rules=rules)

    def _under_deny_rules(self, reading: "Reading", allow: Allow, question: str) -> Refuse | Ask | None:
        """What no mode lifts: a command that a rule forbids, or one that reaches a closed file."""
        from luff.tools import commands

        denying = self.rules.denying("shell")
        verdicts = [(rule, commands.could_run(rule.pattern or "*", reading.script)) for rule in denying]
        if rule := next((rule for rule, verdict in verdicts if verdict), None):
            return _denied_by(rule)
        if closed := reading.closed_reached(has_rules=self.rules.closes_files):
            if closed.is_named:
                return Refuse(f"It uses {closed.name}, and {closed.reason}.", denied=True)
            unknown = "Luff cannot tell whether it would print a closed file"
            why = f"it would print {closed.name}, and {closed.reason}" if closed.name else unknown
            return Refuse(f"Not run: {why}. Narrow it, or use the grep tool.")
        if rule := next((rule for rule, verdict in verdicts if verdict is None), None):
            return _in_doubt(allow, question, f"runs something that the deny rule {rule.text} forbids")
        return None

    def _reading(self, command: str) -> "Reading":
        from luff.tools.readers import Reading
        from luff.tools.script import parse

        script = parse(command)
        if not self.posix_shell:
            script.plain = script.complete = False
        return Reading(script, self.workspace, self.sandbox())

    def _denied_outright(self, tool: str) -> Refuse | None:
        return next((_denied_by(rule) for rule in self.rules.denying(tool) if rule.pattern is None), None)

    def _allowed_outright(self, tool: str) -> bool:
        return any(rule.pattern is None for rule in self.rules.allowing(tool))


def _only_reads(reading: "Reading") -> bool:
    return reading.script.plain and all(reading.only_reads())


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _in_doubt(allow: Allow, question: str, whether: str) -> Ask:
    doubt = f"Luff cannot tell whether it {whether}."
    return Ask(allow, question, remedy=doubt, reason=doubt)


def _denied_by(rule: Rule) -> Refuse:
    return Refuse(f"The deny rule {rule.text} forbids it.", denied=True)
