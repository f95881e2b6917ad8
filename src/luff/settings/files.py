"""Reading the user's settings, and then those of the project.

A project's file counts once the user trusts it. Until then, and after it has changed, it can only narrow: its deny
rules hold, beside those of the version that was last trusted. In one of Luff's worktrees, the files are those of
the project itself, and not their copies.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec.structs import replace

from luff.core.events import HookKind
from luff.disk import read_regular, replace_file
from luff.errors import NotFoundError, UsageError
from luff.settings import trust as trusting
from luff.settings.checkouts import in_main_project
from luff.settings.home import luff_home
from luff.settings.project import lineage, project_of
from luff.settings.schema import RULE, InheritedRule, Permissions, Settings, parse

# A project's own files, of which the later has the last word.
MCP_FILE, PROJECT_FILE = ".mcp.json", ".luff/settings.json"
MAX_PROJECT_FILE_BYTES, MAX_OWN_FILE_BYTES = 100_000, 10_000_000
# Strings, which stay; and line comments and trailing commas, which JSON does not have.
_EXTRAS = re.compile(r"""("(?:[^"\\]|\\.)*+")|//[^\r\n]*|,(?=(?:\s|//[^\r\n]*+)*+[}\]])""")
# These decide where the user's code and keys go, and what runs unasked. A cloned repository has no say in them.
USER_ONLY = (
    "providers",
    "store",
    "approvalMode",
    "agents",
    "server",
    "sandbox",
    "tracing",
    "routing.localClassifier",
    "routing.strategies",
    "experimental.gemmaModelRouter",
)


def load(workspace: Path, notify: Callable[[str], None], *, trust: bool = False) -> Settings:
    """With `trust`, the project's files count from now on, for as long as they stay as they are."""
    own = own_file()
    data, inherited = _decode(_read(own), own), list[str]()
    present, original = _of_project(workspace), in_main_project(workspace)
    for file in (folder / PROJECT_FILE for folder in lineage(original)):
        if file not in present and trust:
            trusting.keep_deny_rules(file, [])
        elif file not in present and (rules := trusting.deny_rules(file)):
            inherited += rules
            notify(f"{file} is gone or empty, and its deny rules still hold. To drop them, run once with --trust.")
    for file, content in present.items():
        if not (trust or trusting.is_trusted(file, content)):
            rules = [*trusting.deny_rules(file), *_deny_rules_in(content, file)]
            inherited += rules
            what = f"all but the deny rules of {file}" if rules else str(file)
            notify(f"Ignored {what}: {trusting.why_not(file)}. Read it, then run once with --trust.")
            continue
        local = _decode(content, file)
        if trust:
            trusting.decide(file, content, trusted=True)
        trusting.keep_deny_rules(file, local.get("permissions", {}).get("deny", []))
        if levels_up := len(original.parts) - len(_folder_of(file).parts):
            _anchor(local, workspace.parents[levels_up - 1])
        for key in USER_ONLY:
            section, _, name = key.rpartition(".")
            if (local.get(section, {}) if section else local).pop(name, None) is not None:
                notify(f"Ignored {key!r} in {file}: only your own settings ({own}) can set it.")
        data = _merge(data, local)
    settings = parse(data, "settings")
    deny = (*settings.permissions.deny, *map(InheritedRule, dict.fromkeys(inherited)))
    return replace(settings, permissions=replace(settings.permissions, deny=deny))


def own_file() -> Path:
    return luff_home() / "settings.json"


def load_own() -> Settings:
    return parse(_decode(_read(own := own_file()), own), str(own))


def save(values: Mapping[str, object]) -> Path:
    """Set some keys, written as "section.key", in the user's own settings. They may hold keys, so they are private."""
    own = own_file().resolve()
    _rewrite(own, {tuple(key.split(".")): value for key, value in values.items()}, private=True)
    return own


def project_file(workspace: Path) -> Path:
    return project_of(in_main_project(workspace)) / PROJECT_FILE


def add_rules_to_project(workspace: Path, kind: Literal["allow", "deny"], rules: Sequence[str]) -> Path:
    file = project_file(workspace)
    _must_count(workspace, file)
    if (project := project_of(workspace)) != workspace:
        rules = [_anchored(rule, workspace.relative_to(project)) for rule in rules]
    known = getattr(parse(_decode(_read(file), file), str(file)).permissions, kind)
    trusting.decide(file, _rewrite(file, {("permissions", kind): [*dict.fromkeys([*known, *rules])]}), trusted=True)
    return file


def rule_files(workspace: Path) -> dict[Path, Permissions]:
    """The files that count, with their rules as they are written there."""
    counting = [own_file(), *(file for file in _of_project(workspace) if file not in untrusted(workspace))]
    return {file: parse(_decode(_read(file), file), str(file)).permissions for file in counting}


def remove_allow_rule(workspace: Path, rule: str) -> list[Path]:
    """Returns the files that had it."""
    having = {file: rules.allow for file, rules in rule_files(workspace).items() if rule in rules.allow}
    for file, rules in having.items():
        content = _rewrite(file, {("permissions", "allow"): [each for each in rules if each != rule]})
        if not _is_own(file):
            trusting.decide(file, content, trusted=True)
    return list(having)


def add_server(name: str, entry: object, workspace: Path | None) -> Path:
    """To the .mcp.json of the `workspace`'s project, or else to the user's own settings."""
    file = project_of(in_main_project(workspace)) / MCP_FILE if workspace else own_file()
    if workspace:
        _must_count(workspace, file)
    if name in _servers_in(file):
        raise UsageError(f"{file} already has a server {name!r}. Remove it first: luff mcp remove {name}")
    content = _rewrite(file, {_place_of_server(name, file): entry}, private=not workspace)
    if workspace:
        trusting.decide(file, content, trusted=True)
    return file


def remove_server(name: str, workspace: Path) -> Path:
    """From the file that has the last word on it."""
    for file in (*reversed(_of_project(workspace)), own_file()):
        if name in _servers_in(file):
            was_trusted = trusting.is_trusted(file, _read(file))
            content = _rewrite(file, {_place_of_server(name, file): None})
            if was_trusted:
                trusting.decide(file, content, trusted=True)
            return file
    raise NotFoundError(f"There is no MCP server {name!r}. `luff mcp list` shows them.")


def untrusted(workspace: Path) -> dict[Path, bytes]:
    """The project's files that do not count."""
    return {file: it for file, it in _of_project(workspace).items() if not trusting.is_trusted(file, it)}


def _of_project(workspace: Path) -> dict[Path, bytes]:
    """From the project's top down to the workspace, so that the nearest has the last word."""
    files = (folder / name for folder in lineage(in_main_project(workspace)) for name in (MCP_FILE, PROJECT_FILE))
    return {file: content for file in files if not _is_own(file) and (content := _read(file))}


def _is_own(file: Path) -> bool:
    return os.path.realpath(file) == os.path.realpath(own_file())


def _folder_of(file: Path) -> Path:
    return file.parent if file.name == MCP_FILE else file.parent.parent


def _anchor(data: dict[str, Any], folder: Path) -> None:
    """Make the paths in a file's settings start at its own folder, since Luff was started below it."""
    permissions = data.get("permissions", {})
    if "allow" in permissions:
        permissions["allow"] = [_anchored(rule, folder) for rule in permissions["allow"]]
    hooks = (hook for hooks in data.get("hooks", {}).values() for hook in hooks)
    for entry in (*hooks, *data.get("mcpServers", {}).values()):
        if not (cwd := entry.get("cwd") or "").startswith(("~", "$")):
            entry["cwd"] = str(folder / cwd)


def _anchored(rule: str, folder: Path) -> str:
    """An allow rule with its path starting at `folder`. A pattern with no slash matches at any depth below it."""
    if not (match := RULE.fullmatch(rule)) or match[1] in ("shell", "web_fetch") or not match[2]:
        return rule
    if (pattern := match[2].strip()).startswith(("~", "//", f"{folder.as_posix()}/")):
        return rule
    below = pattern.lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
    return f"{match[1]}({folder.as_posix()}/{below})"


def _deny_rules_in(content: bytes, file: Path) -> list[str]:
    """Of a file that is not trusted, whatever else is wrong with it. If they cannot be read, Luff does not start."""
    if file.name == MCP_FILE or b"deny" not in content:
        return []
    match _json(content, file):
        case {"permissions": {"deny": list(rules)}}:
            return [rule for rule in rules if isinstance(rule, str)]
    return []


def _must_count(workspace: Path, file: Path) -> None:
    if file in untrusted(workspace):
        raise UsageError(f"You have not trusted {file}, so a change to it would not count. Read it, then use --trust.")


def _servers_in(file: Path) -> Mapping[str, object]:
    return parse(_decode(_read(file), file), str(file)).mcp_servers


def _rewrite(path: Path, values: Mapping[tuple[str, ...], object], *, private: bool = False) -> bytes:
    """None takes a key out."""
    import json5

    from luff.settings.editing import with_value, without

    _decode(content := _read(path), path)
    text = content.decode()
    for keys, value in values.items():
        text = without(text, keys) if value is None else with_value(text, keys, value)
    if path.name == MCP_FILE:  # Other programs take no trailing comma.
        text = json.dumps(json5.loads(text), indent=2, ensure_ascii=False) + "\n"
    _decode(content := text.encode(), path)
    try:
        if private and path.exists():
            path.chmod(0o600)
        path.resolve().parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        replace_file(path.resolve(), content, mode=0o600 if private else 0o666)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return content


def _read(path: Path) -> bytes:
    try:
        return read_regular(path, MAX_OWN_FILE_BYTES if _is_own(path) else MAX_PROJECT_FILE_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _json(content: bytes, path: Path) -> Any:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from None
    if not text:
        return {}
    try:
        return json.loads(_EXTRAS.sub(r"\1", text), object_pairs_hook=_unique)
    except (ValueError, RecursionError):
        return _json5(text, path)


def _decode(content: bytes, path: Path) -> dict[str, Any]:
    data = _json(content, path)
    if path.name == MCP_FILE and isinstance(data, dict):
        key = _key_of_servers(data)
        if key:
            data = {"mcpServers": data.get(key[0], {})}
        else:
            data = {"mcpServers": {name: it for name, it in data.items() if name != "$schema"}}
    parse(data, str(path))
    return dict(data)


def _key_of_servers(data: Mapping[str, Any]) -> tuple[str, ...]:
    """A plug-in's .mcp.json lists its servers at the top, and an editor's may call them `servers`."""
    if "mcpServers" not in data and "servers" in data:
        return ("servers",)
    is_bare = "mcpServers" not in data and any(isinstance(entry, dict) for entry in data.values())
    return () if is_bare else ("mcpServers",)


def _place_of_server(name: str, file: Path) -> tuple[str, ...]:
    return *(_key_of_servers(_json(_read(file), file)) if file.name == MCP_FILE else ("mcpServers",)), name


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError
    return members


def _json5(text: str, path: Path) -> Any:
    """It takes more, and says where a fault is. It would also add 50 ms to a launch for each kilobyte."""
    import json5

    # Inside brackets, a file with everything commented out is an empty list and not an error.
    try:
        values, problem, position = json5.parse(f"[{text}\n]", allow_duplicate_keys=False)
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be settings.") from None
    if problem:
        lines = text[: position - 1].split("\n")
        what = re.sub(r"<string>:\d+ | at column.*", "", problem)
        what = "the file ends too soon" if position > len(text) and what.startswith("Unexpected") else what
        raise UsageError(f"{path}, line {len(lines)}, column {len(lines[-1]) + 1}: {what}.")
    return values[0] if values and len(values) == 1 else values or {}


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Lists of rules and of hooks are joined, so that a project adds to the user's and cannot drop one."""
    merged = dict(base)
    for key, value in over.items():
        match base.get(key), value:
            case dict(first), dict(second):
                merged[key] = first | second if key == "mcpServers" else _merge(first, second)
            case list(first), list(second) if key in ("allow", "deny", *get_args(HookKind)):
                merged[key] = first + second
            case _:
                merged[key] = value
    return merged
