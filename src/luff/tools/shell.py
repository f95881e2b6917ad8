"""Running commands, and looking after calls that were held or went to the background."""

from typing import Annotated, Literal

from msgspec import Meta

from luff.core.calls import Output
from luff.system import private_folder
from luff.tools.invocation import Invocation, JobRequest
from luff.tools.traits import Need, described

DEFAULT_TIMEOUT, MAX_TIMEOUT = 600.0, 3600
JOB_TIMEOUT, REPLY_TIMEOUT = 120.0, 10.0  # for a wait, and for the answer to some input

# A larger one is not refused, since that would cost a step.
Seconds = Annotated[float, Meta(gt=0, extra_json_schema={"maximum": MAX_TIMEOUT})]


def exit_line(code: int) -> str:
    """How the model is told a command's exit code. Everyone else has it as `exit_code`."""
    return f"[Exit code {code}]"


@described("Run", kind="command", needs=Need.COMMAND)
async def shell(
    call: Invocation,
    command: str,
    timeout: Annotated[Seconds | None, "Seconds until it is killed. Default: 600, or none for a job."] = None,
    background: Annotated[bool, "Return at once and leave it running as a job, as for a server."] = False,
    interactive: Annotated[bool, "Run it as a job on a terminal, which you can write to."] = False,
) -> Output:
    """Run a command in the workspace, and get its output and exit code.

    Each call is a fresh shell, so `cd` and variables do not carry over.
    """
    private_folder(call.workspace.scratch)
    timeout, remark = (timeout, "") if background or interactive else _within_bounds(timeout or DEFAULT_TIMEOUT)
    if call.kept:
        code = await call.processes.run_to_keep(command, call.kept, call.output.print, timeout, call.brake)
    else:
        keyboard = call.keyboard if interactive else None
        code = await call.processes.run(command, call.output.print, timeout, call.sandbox, call.brake, keyboard)
    ending = f"[Timed out after {timeout:g} s, and was killed.]" if code is None else exit_line(code)
    text = "\n".join(filter(None, [remark, call.output.text().rstrip().lstrip("\n"), ending]))
    return Output(text, is_error=code != 0, exit_code=code)


@described(
    "Job",
    subject=lambda arguments: f"{arguments.get('action')} {arguments.get('id')} {arguments.get('input', '')}".strip(),
    needs=Need.STEERING,
    read_only=lambda arguments: arguments["action"] in ("wait", "read"),
)
async def job(
    call: Invocation,
    id: str,
    action: Literal["wait", "read", "write", "stop"],
    input: Annotated[str, "What to write. Enter follows, except after \\u0003 (Ctrl+C) or \\u0004."] = "",
    until: Annotated[str, "Wait only until the output matches this regex."] = "",
    timeout: Annotated[Seconds | None, "The most seconds to wait."] = None,
) -> Output:
    """Wait for a job, read it, write to an interactive one, or stop it. You get only the output that is new."""
    timeout, remark = _within_bounds(timeout or (REPLY_TIMEOUT if action == "write" and not until else JOB_TIMEOUT))
    text = await call.jobs.act(JobRequest(id, action, timeout, input, until), call.brake)
    return Output(f"{remark}\n{text}".lstrip("\n"))


def _within_bounds(timeout: float) -> tuple[float, str]:
    """Other agents' shells count in milliseconds."""
    if timeout <= MAX_TIMEOUT:
        return timeout, ""
    seconds = min(timeout / 1000 if timeout % 1000 == 0 else timeout, MAX_TIMEOUT)
    return seconds, f"[timeout is in seconds, up to {MAX_TIMEOUT}, so {timeout:.0f} was taken as {seconds:g} s.]"


@described("Release", needs=Need.STEERING)
def run_held(ids: Annotated[list[str], Meta(min_length=1), "The ids of the held calls, in the order to run."]) -> None:
    """Run calls that were held when the user spoke, exactly as you wrote them, and get their results."""
    # Only its signature is used: `core/dispatch.py` puts the released calls back in line.
