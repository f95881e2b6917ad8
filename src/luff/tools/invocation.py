"""What a built-in tool works with."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol

from msgspec import Struct

from luff.core.state.files import KnownFiles
from luff.tools.brake import CallBrake
from luff.tools.kept_jobs import KeptJob
from luff.tools.keyboard import Keyboard
from luff.tools.output import Capture
from luff.tools.processes import Processes
from luff.tools.sandbox import Sandbox
from luff.tools.skills import Skill
from luff.tools.workspace import Workspace


class JobRequest(Struct, frozen=True):
    id: str
    action: Literal["wait", "read", "write", "stop"]
    timeout: float
    input: str = ""
    until: str = ""


class Jobs(Protocol):
    async def act(self, request: JobRequest, brake: CallBrake) -> str: ...


class ServerQuestion(Struct, frozen=True):
    server: str
    text: str
    options: tuple[str, ...]
    takes_text: bool  # and not only one of the options


class ServerAnswer(Struct, frozen=True):
    action: Literal["accept", "decline", "cancel"]
    text: str = ""


class User(Protocol):
    """Whom an MCP server may ask during a call."""

    @property
    def session(self) -> str: ...
    async def ask(self, question: ServerQuestion) -> ServerAnswer: ...


class WebAccess(Struct, frozen=True):
    may_be_private: bool  # The user has approved this call's address as a private one.
    private_hosts: set[str]
    fenced: Callable[[str], str]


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
    web: WebAccess
    keyboard: Keyboard  # for a command that is interactive
    kept: KeptJob | None  # for one that is to outlive the runner
    user: User
