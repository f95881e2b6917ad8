"""The verdict on a call of a file tool. `docs/permissions.md` has it as a table."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from luff.core.verdicts import RULES, Allow, Ask, Refuse, Verdict
from luff.tools.base import Tool
from luff.tools.rule_set import READER, WRITERS
from luff.tools.situation import PLAN_MODE, Situation, denied_by
from luff.tools.traits import Arguments, Need
from luff.tools.workspace import PROTECTED

# Whoever reads one file of a dependency will want its neighbours too.
_HOLDERS_OF_PACKAGES = ("site-packages", "dist-packages", "node_modules")


def on_path(situation: Situation, tool: Tool, arguments: Arguments, allow: Allow) -> Verdict:
    workspace, path, is_write = situation.workspace, arguments["path"], Need.WRITE in tool.traits.needs
    is_scratch = "\0" not in path and workspace.is_scratch(workspace.spellings(path)[1])
    if situation.mode == "plan" and not (allow.read_only or is_scratch):
        return PLAN_MODE
    if situation.files_are_contested:
        return Refuse("Not run: the file tools are off while a job is running. Use shell, or stop the job.")
    real = workspace.resolve(path, writing=is_write)
    if rule := situation.rules.denying_path(tool.name, workspace.spellings(path)):
        return denied_by(rule)
    if is_write:
        return allow if is_scratch else _on_writing(situation, tool, arguments, real, allow)
    return _on_reading(situation, path, real, allow, shows_content=Need.READ in tool.traits.needs)


def rule_for_folder_of(path: Path) -> str:
    """The allow rule that opens the neighbours of a path outside the project. It is never for the whole home folder."""
    holder = next((folder for folder in reversed(path.parents) if folder.name in _HOLDERS_OF_PACKAGES), None)
    folder = holder or (path if os.path.isdir(path) else path.parent)  # noqa: PTH112 - Path's can raise
    is_too_wide = Path(os.path.realpath(Path.home())).is_relative_to(folder) or len(folder.parts) < 3
    if is_too_wide and folder == path:
        return ""
    written = re.sub(r"[][*?\\]", "?", (path if is_too_wide else folder).as_posix())
    return f"{READER}({'/' if written.startswith('/') else ''}{written}{'' if is_too_wide else '/**'})"


def _on_writing(situation: Situation, tool: Tool, arguments: Arguments, real: Path, allow: Allow) -> Verdict:
    """A protected path, or one outside the workspace, is allowed only by `yolo` or by a rule that names it."""
    if situation.mode == "yolo":
        return allow
    workspace, name = situation.workspace, situation.workspace.name(real)
    allowing = [rule for rule in situation.rules.allowing(tool.name) if rule.matches(real)]
    is_ordinary, reason = False, ""
    if workspace.is_protected(arguments["path"]):
        is_allowed = any(part in PROTECTED for rule in allowing for part in (rule.pattern or "").split("/"))
        remedy = f"This path is protected. The user can allow it with the rule {tool.name}({name})."
    elif not workspace.is_writable(real):
        is_allowed, reason = any(rule.paths for rule in allowing), "It is outside the workspace."
        remedy = f"{reason} The user can add its folder with --add-dir."
    else:
        is_allowed = bool(allowing) or situation.mode == "auto_edit" or "edits" in situation.grants
        is_ordinary, remedy = True, "The user can allow edits with the approval mode auto_edit."
    if is_allowed:
        return allow
    ask = Ask(allow, f"Change {name}?", remedy, preview=situation.preview_of(tool, arguments), reason=reason)
    return replace(ask, grant="edits", rules=tuple(dict.fromkeys([*WRITERS, tool.name]))) if is_ordinary else ask


def _on_reading(situation: Situation, path: str, real: Path, allow: Allow, *, shows_content: bool) -> Verdict:
    workspace = situation.workspace
    name, access = workspace.name(real), workspace.access(path)
    if access.kind == "closed" and shows_content:
        return Refuse(f"{name} cannot be read: {access.reason}.", denied=True)
    if access.kind == "open" or situation.mode == "yolo":
        return allow
    if access.kind == "secret" and shows_content and real.is_file():
        rule = f"{READER}({'/' if name.startswith('/') else ''}{name})"
        warning = f"{name} is a usual place for secrets."
        remedy = f"{warning} The user can allow it with the rule {rule}."
        question = "Send what it holds to the model?"
        return Ask(allow, question, remedy, grant=f"secret:{name}", rules=(rule,), reason=warning)
    if workspace.is_readable(real):
        return allow
    warning, rule = "It is outside the project.", rule_for_folder_of(real)
    remedy = f"{warning} The user can allow it with --add-dir{f', or with the rule {rule}' if rule else ''}."
    ask = Ask(allow, f"Read {name}?", remedy, reason=warning)
    return replace(ask, grant=RULES, rules=(rule,)) if rule else ask
