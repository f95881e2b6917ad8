"""All that a verdict on a call depends on, and what the judges of commands, paths and addresses share."""

from collections.abc import Callable, Container, Mapping

from msgspec import Struct
from msgspec.structs import replace

from luff.core.events import ApprovalMode, Preview
from luff.core.state.files import KnownFiles
from luff.core.verdicts import Ask, Refuse
from luff.tools.base import Tool
from luff.tools.rule_set import Rule, RuleSet
from luff.tools.sandbox import Sandbox
from luff.tools.traits import Arguments
from luff.tools.workspace import Workspace

PLAN_MODE = Refuse("Plan mode allows only reading. Put this change in the plan.", denied=True)


class Situation(Struct, frozen=True):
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
    may_only_read: bool = False  # It is in plan mode, and nobody is to be asked for an exception.
    private_hosts: Container[str] = ()  # the names that have turned out to lead to private addresses

    def preview_of(self, tool: Tool, arguments: Arguments) -> Preview | None:
        if tool.traits.preview is None or not self.can_ask:
            return None
        return tool.traits.preview(self.workspace, self.known_files, arguments)

    def denied_outright(self, tool: str) -> Refuse | None:
        return next((denied_by(rule) for rule in self.rules.denying(tool) if rule.pattern is None), None)

    def allowed_outright(self, tool: str) -> bool:
        return any(rule.pattern is None for rule in self.rules.allowing(tool))


def in_doubt(ask: Ask, whether: str) -> Ask:
    doubt = f"Luff cannot tell whether it {whether}."
    return replace(ask, remedy=doubt, reason=doubt)


def denied_by(rule: Rule) -> Refuse:
    return Refuse(f"The deny rule {rule.text} forbids it.", denied=True)
