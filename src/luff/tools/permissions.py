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
from luff.core.events import ApprovalMode, Preview
from luff.core.state.files import KnownFiles
from luff.core.text import one_line
from luff.core.verdicts import Allow, Ask, HandledInCore, Refuse, Verdict
from luff.tools.base import Tool
from luff.tools.errors import ToolError
from luff.tools.rule_set import SHELL, WRITERS, Rule, RuleSet
from luff.tools.sandbox import Sandbox
from luff.tools.toolbox import traits_named
from luff.tools.traits import Need
from luff.tools.workspace import PROTECTED, OutsideError, Workspace

if TYPE_CHECKING:
    from luff.tools.readers import Reading


_PLAN_MODE = Refuse("Plan mode allows only reading. Put this change in the plan.", denied=True)


class Policy(Struct, frozen=True):
    tools: Mapping[str, Tool]
    rules: RuleSet
    mode: ApprovalMode
    workspace: Workspace
    grants: Container[str]
    posix_shell: bool
    can_ask: bool
    known_files: KnownFiles
    is_hooked: Callable[[str], bool] = lambda tool: False  # whether a hook runs after it, which may change any file
    sandbox: Sandbox | None = None
    commands_run_unasked: bool = False  # as they may in the sandbox
    files_are_contested: bool = False  # A stranger's command could swap a path for a link.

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
        verdict = self._denied_outright(SHELL) or self._under_deny_rules(reading, _about_command(command))
        return verdict.reason if verdict else None

    def _judge(self, tool: Tool, arguments: dict[str, Any]) -> Verdict:
        needs = tool.traits.needs
        if refusal := self._denied_outright(tool.name):
            return refusal
        if Need.CORE in needs:
            return HandledInCore(arguments)
        allow = Allow(tool.traits.only_reads(arguments), subject=one_line(str(tool.traits.subject(arguments)), 300))
        names_its_changes = allow.read_only or bool(needs & (Need.WRITE | Need.STEERING))
        allow = replace(allow, watched=not names_its_changes or (not allow.read_only and self.is_hooked(tool.name)))
        if Need.COMMAND in needs:
            allow = replace(allow, is_command=True, background=arguments.get("background", False))
            return self._judge_command(arguments["command"], allow)
        if self.mode == "plan" and not (allow.read_only or Need.STEERING in needs):
            return _PLAN_MODE
        if needs & Need.PATH:
            return self._judge_path(tool, arguments, allow)
        return self._judge_by_name(tool, arguments, allow)

    def _judge_by_name(self, tool: Tool, arguments: dict[str, Any], allow: Allow) -> Verdict:
        question = f"Call {tool.name} with {msgspec.json.encode(arguments, enc_hook=str).decode()}?"
        ask = Ask(allow, question, remedy=f"The user can allow it with the rule {tool.name}.")
        if self.rules.denying(tool.name) and (verdict := self._judge_namesake(tool, arguments, ask)):
            return verdict
        if not tool.traits.needs_approval or self.mode == "yolo" or self._allowed_outright(tool.name):
            return allow
        return replace(ask, preview=self._preview(tool, arguments), grant=f"tool:{tool.name}", rules=(tool.name,))

    def _judge_namesake(self, tool: Tool, arguments: dict[str, Any], ask: Ask) -> Refuse | Ask | None:
        """For the user's own tool with a built-in's name. Any of its arguments could be the path or the command."""
        texts = list(_texts_in(msgspec.to_builtins(arguments, enc_hook=str)))
        namesake = traits_named(tool.name)
        if Need.COMMAND in namesake.needs:
            verdicts = [self._under_deny_rules(self._reading(text), ask) for text in (*texts, shlex.join(texts))]
            return max(filter(None, verdicts), key=lambda verdict: isinstance(verdict, Refuse), default=None)
        for text in texts:
            if "\0" not in text and (rule := self.rules.denying_path(tool.name, self.workspace.spellings(text))):
                return _denied_by(rule)
        if namesake.kind == "search" and Need.READ in namesake.needs:  # It reads files that no argument names.
            return _in_doubt(ask, f"reads a file that the deny rule {self.rules.denying(tool.name)[0].text} closes")
        return None

    def _judge_path(self, tool: Tool, arguments: dict[str, Any], allow: Allow) -> Verdict:
        if self.files_are_contested:
            return Refuse("Not run: the file tools are off while a job is running. Use shell, or stop the job.")
        path, needs = arguments["path"], tool.traits.needs
        name = self.workspace.name(self.workspace.resolve(path, writing=Need.WRITE in needs))
        if rule := self.rules.denying_path(tool.name, self.workspace.spellings(path)):
            return _denied_by(rule)
        if Need.WRITE in needs:
            return self._judge_writing(tool, arguments, name, allow)
        return self._judge_reading(path, name, allow) if Need.READ in needs else allow

    def _judge_writing(self, tool: Tool, arguments: dict[str, Any], name: str, allow: Allow) -> Verdict:
        """A protected path is allowed only by `yolo`, or by a rule that names it."""
        if self.mode == "yolo":
            return allow
        path = arguments["path"]
        real, is_protected = self.workspace.resolve(path, writing=True), self.workspace.is_protected(path)
        allowing = [rule for rule in self.rules.allowing(tool.name) if rule.matches(real)]
        if is_protected:
            allowed = any(part in PROTECTED for rule in allowing for part in (rule.pattern or "").split("/"))
            remedy = f"This path is protected. The user can allow it with the rule {tool.name}({name})."
        else:
            allowed = bool(allowing) or self.mode == "auto_edit" or "edits" in self.grants
            remedy = "The user can allow edits with the approval mode auto_edit."
        if allowed:
            return allow
        ask = Ask(allow, f"Change {name}?", remedy, preview=self._preview(tool, arguments))
        return ask if is_protected else replace(ask, grant="edits", rules=tuple(dict.fromkeys([*WRITERS, tool.name])))

    def _preview(self, tool: Tool, arguments: dict[str, Any]) -> Preview | None:
        if tool.traits.preview is None or not self.can_ask:
            return None
        return tool.traits.preview(self.workspace, self.known_files, arguments)

    def _judge_reading(self, path: str, name: str, allow: Allow) -> Verdict:
        access = self.workspace.access(path)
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
        """It runs unasked if each of its commands only reads, or is covered by an allow rule."""
        from luff.tools import commands

        reading = self._reading(command)
        watched = not reading.changes_nothing() or self.is_hooked(SHELL)
        allow = replace(allow, preview=Preview("command", command), watched=watched)
        ask = _about_command(command, allow)
        if self.mode == "plan" and not _only_reads(reading):
            return _PLAN_MODE
        if verdict := self._under_deny_rules(reading, ask):
            return verdict
        if self.mode == "yolo":
            return allow
        if secret := reading.secret_shown():
            warning = f"It may print {secret}, which is a usual place for secrets."
            remedy = f"{warning} The user can allow that with the rule read_file({secret})."
            return replace(ask, remedy=remedy, grant=f"shell:{command}", reason=warning)
        if self._allowed_outright(SHELL) or self.commands_run_unasked:
            return allow
        rules: tuple[str, ...] = ()
        if reading.script.plain:
            patterns = [rule.pattern or "*" for rule in self.rules.allowing(SHELL)]
            pairs = zip(reading.script.commands, reading.only_reads(), strict=True)
            lacking = [words for words, read in pairs if not (read or any(commands.covers(p, words) for p in patterns))]
            if not lacking:
                return allow
            if not any("*" in word.text for words in lacking for word in words):  # In a rule it would match anything.
                rules = tuple(f"shell({shlex.join(word.text for word in words)})" for words in lacking)
        remedy = "The user can allow it with a rule such as shell(pytest *), or with the approval mode yolo."
        return replace(ask, remedy=remedy, grant=f"shell:{command}", rules=rules)

    def _under_deny_rules(self, reading: "Reading", ask: Ask) -> Refuse | Ask | None:
        """What no mode lifts: a command that a rule forbids, changes a guarded path, or reaches a closed file."""
        from luff.tools import commands

        denying = self.rules.denying(SHELL)
        verdicts = [(rule, commands.could_run(rule.pattern or "*", reading.script)) for rule in denying]
        if rule := next((rule for rule, verdict in verdicts if verdict), None):
            return _denied_by(rule)
        if refusal := self._changes_a_guarded_path(reading):
            return refusal
        if closed := reading.closed_reached(has_rules=self.rules.closes_files):
            if closed.is_named:
                return Refuse(f"It uses {closed.name}, and {closed.reason}.", denied=True)
            unknown = "Luff cannot tell whether it would print a closed file"
            why = f"it would print {closed.name}, and {closed.reason}" if closed.name else unknown
            return Refuse(f"Not run: {why}. Narrow it, or use the grep tool.")
        if rule := next((rule for rule, verdict in verdicts if verdict is None), None):
            return _in_doubt(ask, f"runs something that the deny rule {rule.text} forbids")
        return None

    def _changes_a_guarded_path(self, reading: "Reading") -> Refuse | None:
        guarding = self.rules.guarding
        for path in reading.changed_paths() if guarding else ():
            spellings = self.workspace.spellings(path)
            if rule := next((rule for rule in guarding if any(map(rule.matches_as_file_or_folder, spellings))), None):
                name = self.workspace.name(spellings[0])
                return Refuse(f"It changes {name}, and the deny rule {rule.text} forbids that.", denied=True)
        return None

    def _reading(self, command: str) -> "Reading":
        from luff.tools.readers import Reading
        from luff.tools.script import parse

        script = parse(command)
        if not self.posix_shell:
            script.plain = script.complete = False
        return Reading(script, self.workspace, self.sandbox)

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


def _about_command(command: str, then: Allow | None = None) -> Ask:
    return Ask(then or Allow(read_only=False), "Run this command?", remedy="", preview=Preview("command", command))


def _in_doubt(ask: Ask, whether: str) -> Ask:
    doubt = f"Luff cannot tell whether it {whether}."
    return replace(ask, remedy=doubt, reason=doubt)


def _denied_by(rule: Rule) -> Refuse:
    return Refuse(f"The deny rule {rule.text} forbids it.", denied=True)
