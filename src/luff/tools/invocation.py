"""What a built-in tool works with."""

from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from luff.core.state.files import KnownFiles
from luff.tools.brake import CallBrake
from luff.tools.output import Capture
from luff.tools.processes import Processes
from luff.tools.sandbox import Sandbox
from luff.tools.skills import Skill
from luff.tools.workspace import Workspace


class Jobs(Protocol):
    async def act(self, id: str, action: str, timeout: float, brake: CallBrake) -> str: ...


class Invocation(Struct, frozen=True):
    """A tool gets one through a parameter of this type, which the model does not see."""

    workspace: Workspace
    known_files: KnownFiles
    output: Capture
    processes: Processes
    brake: CallBrake
    jobs: Jobs
    context: object  # what the library's caller has given the session
    sandbox: Sandbox | None
    skills: Mapping[str, Skill]
