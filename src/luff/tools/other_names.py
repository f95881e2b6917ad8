"""What other agents call Luff's tools and their parameters. Models that were trained on those use their names."""

import re
from collections.abc import Mapping
from typing import Any

_PATH = "file_path filename file absolute_path target_file relative_path"
_FOLDER = "dir_path directory dir folder target_directory"

TOOLS = {
    "read_file": "read view view_file open_file cat read_image view_image",
    "write_file": "write create_file write_to_file",
    "edit_file": "edit replace str_replace str_replace_file search_replace replace_string_in_file",
    "list_directory": "ls list list_dir list_files",
    "glob": "find_files glob_file_search",
    "grep": "rg ripgrep grep_search grep_files search_file_content",
    "shell": "bash sh run_shell_command run_command run_terminal_cmd execute_command execute_bash exec_command "
    "shell_command",
    "update_plan": "todo_write write_todos set_todo_list",
    "delegate": "task",
    "use_skill": "skill activate_skill",
    "web_fetch": "fetch fetch_url",
}

# For each tool, its parameters and the fields inside them.
PARAMETERS = {
    "read_file": {"path": _PATH, "offset": "start_line line_offset", "limit": "n_lines num_lines max_lines"},
    "write_file": {"path": _PATH, "content": "contents text file_text"},
    "edit_file": {
        "path": _PATH,
        "old": "old_string old_str old_text search",
        "new": "new_string new_str new_text replace",
        "replace_all": "allow_multiple",
    },
    "list_directory": {"path": f"{_FOLDER} {_PATH}"},
    "glob": {"pattern": "glob glob_pattern", "path": _FOLDER},
    "grep": {
        "pattern": "query regex",
        "path": f"{_FOLDER} {_PATH}",
        "include": "glob include_pattern file_pattern",
        "ignore_case": "-i case_insensitive",
        "context": "-C -A -B context_lines",
        "files_only": "-l names_only files_with_matches",
    },
    "shell": {"command": "cmd", "background": "run_in_background is_background"},
    "update_plan": {"items": "todos plan tasks steps", "text": "content step description title"},
    "delegate": {"task": "prompt", "title": "description", "agent": "subagent_type"},
    "use_skill": {"name": "skill skill_name"},
}

# These only explain a call, or ask for what the tool does anyway.
WITHOUT_EFFECT = {
    "read_file": "explanation",
    "edit_file": "explanation instruction",
    "list_directory": "explanation",
    "grep": "explanation -n",
    "shell": "explanation description justification",
    "update_plan": "explanation active_form priority",
    "web_fetch": "prompt",
}


def folded(name: str) -> str:
    """`filePath`, `file_path` and `FILE-PATH` are one name."""
    return re.sub(r"[-_ ]", "", name).lower()


def is_among(name: str, names: str) -> bool:
    return folded(name) in map(folded, names.split())


def translated(tool: str, name: str, value: object, given: Mapping[str, Any]) -> tuple[str, object] | None:
    """Luff's parameter and value, for another agent's parameter whose value has to change too."""
    match tool, folded(name), value:
        case "grep", "outputmode", "content" | "files_with_matches":
            return "files_only", value != "content"
        case "grep", "casesensitive", bool():
            return "ignore_case", not value
        case "read_file", "endline", int(last):
            first = next((given[key] for key in given if is_among(key, "offset start_line")), 1)
            if isinstance(first, int) and 1 <= first <= last:
                return "limit", last - first + 1
    return None
