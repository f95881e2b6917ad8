"""Running commands, and looking after calls that were held or went to the background."""

from typing import Annotated, Literal

from msgspec import Meta

from luff.core.calls import Output
from luff.tools.invocation import Invocation
from luff.tools.traits import Need, described

DEFAULT_TIMEOUT = 600.0


def exit_line(code: int) -> str:
    """How the model is told a command's exit code. Everyone else has it as `exit_code`."""
    return f"[Exit code {code}]"


@described("Run", kind="command", needs=Need.COMMAND)
async def shell(
    call: Invocation,
    command: str,
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None, "Seconds until it is killed. Default: 600, or none in the background."
    ] = None,
    background: Annotated[bool, "Return at once and leave it running as a job, as for a server."] = False,
) -> Output:
    """Run a command in the workspace, and get its output and exit code.

    Each call is a fresh shell with no input, so `cd` and variables do not carry over.
    """
    timeout = timeout or (None if background else DEFAULT_TIMEOUT)
    code = await call.processes.run(command, call.output.write, timeout, call.sandbox, call.brake)
    ending = f"[Timed out after {timeout:g} s, and was killed.]" if code is None else exit_line(code)
    return Output(f"{call.output.text().rstrip()}\n{ending}".lstrip("\n"), is_error=code != 0, exit_code=code)


@described(
    "Job",
    subject=lambda arguments: f"{arguments.get('action')} {arguments.get('id')}",
    needs=Need.STEERING,
    read_only=lambda arguments: arguments["action"] != "stop",
)
async def job(
    call: Invocation,
    id: str,
    action: Literal["wait", "read", "stop"],
    timeout: Annotated[float, Meta(gt=0), "The most seconds to wait."] = 120,
) -> str:
    """Wait for a background job to end, read its output so far, or stop it."""
    return await call.jobs.act(id, action, timeout, call.brake)


@described("Release", needs=Need.STEERING)
def run_held(ids: Annotated[list[str], Meta(min_length=1), "The ids of the held calls, in the order to run."]) -> None:
    """Run calls that were held when the user spoke, exactly as you wrote them, and get their results."""
    # Only its signature is used: `core/dispatch.py` puts the released calls back in line.
