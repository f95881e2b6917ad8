"""What a call would do, for a person who opens one that has not run."""

import contextlib
import json

from luff import disk
from luff.core.conversation import storable
from luff.core.events import Preview
from luff.tools import diffs, toolbox
from luff.tools.errors import ToolError
from luff.tools.files import MAX_EDIT_BYTES
from luff.tools.traits import Arguments, Need
from luff.tools.workspace import Workspace


def preview_of(name: str, arguments: Arguments, workspace: Workspace) -> Preview:
    """A diff is against the file as it is now. If the call no longer fits that, its arguments are shown."""
    traits = toolbox.traits_named(name)
    if Need.COMMAND in traits.needs:
        return Preview("command", storable(str(arguments.get("command"))))
    if traits.rewrite:
        with contextlib.suppress(ToolError, OSError):
            parsed = toolbox.assemble([name], (), None)[name].parse(arguments)
            path = workspace.resolve(parsed["path"], writing=True)
            if workspace.access(parsed["path"]).kind != "closed":
                before = disk.read_regular(path, MAX_EDIT_BYTES) if path.exists() else b""
                shown = workspace.name(path)
                return Preview("diff", diffs.short(shown, before, traits.rewrite(before, parsed)), shown)
    return Preview("text", storable(json.dumps(dict(arguments), indent=2, ensure_ascii=False)))
