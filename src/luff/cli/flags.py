"""The flags of a run, headless or not, and the options that they stand for."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from luff.errors import UsageError

if TYPE_CHECKING:
    from luff.core.chain import OnFailure
    from luff.core.effort import Effort
    from luff.core.events import ApprovalMode
    from luff.options import AgentOptions, OnQuestion


class Flags(NamedTuple):
    words: tuple[str, ...] = ()
    model: str | None = None
    effort: "Effort | None" = None
    on_failure: "OnFailure | None" = None
    images: tuple[str, ...] = ()
    output_format: str = "text"
    input_format: str = "text"
    approval_mode: "ApprovalMode | None" = None
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    add_dirs: tuple[str, ...] = ()
    keep_jobs: bool = False
    detach: bool = False
    output_schema: str | None = None  # as JSON
    worktree: bool = False
    session_id: str | None = None
    resume: str | None = None
    max_steps: int = 500
    max_time: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    sandbox: bool = False
    goal: str | None = None
    until: str | None = None
    trust: bool = False
    yes: bool = False

    @property
    def given_limits(self) -> dict[str, Any]:
        """Those that a flag has set, each by what follows `--max-`."""
        steps = None if self.max_steps == Flags().max_steps else self.max_steps
        limits = {"steps": steps, "time": self.max_time, "tokens": self.max_tokens, "cost": self.max_cost}
        return {name: limit for name, limit in limits.items() if limit}

    def prompt(self) -> str | None:
        words = [word for word in self.words if word != "-"]
        if len(words) > 1:
            raise UsageError(f"Expected one prompt, and got {len(words)} arguments. Put the prompt in quotes.")
        if self.resume and self.session_id:
            raise UsageError("--session-id names a new session, and --resume continues an old one. Give only one.")
        if self.resume and self.worktree:
            raise UsageError("--worktree is for a new session. A resumed one keeps its own, or gets one by /worktree.")
        return words[0] if words else None

    def options(
        self,
        notify: Callable[[str], None],
        confirm: Callable[[str], bool],
        on_question: "OnQuestion | None",
        workspace: Path | None = None,
    ) -> "AgentOptions":
        """This imports the runtime, which the terminal does not wait for before it takes keys."""
        from msgspec.structs import replace

        from luff.caller import only_for_the_user
        from luff.core.policy import Limits
        from luff.options import AgentOptions, Role
        from luff.settings import files
        from luff.settings.home import current_folder
        from luff.settings.project import checked_folder
        from luff.settings.schema import Permissions, Settings

        if self.trust:
            only_for_the_user("trusts a folder")
        if any(limit is not None and math.isnan(limit) for limit in (self.max_time, self.max_cost)):
            raise UsageError("A limit must be a number, and not nan.")

        def read_settings(root: Path, trust: bool = False) -> Settings:
            settings = files.load(root, notify, trust=trust)
            rules = Permissions(settings.permissions.allow + self.allow, settings.permissions.deny + self.deny)
            routing = replace(settings.routing, on_failure=self.on_failure or settings.routing.on_failure)
            return replace(settings, permissions=rules, routing=routing)

        return AgentOptions(
            role=Role.COMMAND_LINE,
            workspace=(workspace := workspace or current_folder()),
            settings=read_settings(workspace, self.trust),
            read_settings=read_settings,
            limits=Limits(self.max_steps, self.max_time, self.max_tokens, self.max_cost),
            sandbox=self.sandbox,
            deny_flags=self.deny,
            added_folders=[checked_folder(Path(name).expanduser(), "The added folder") for name in self.add_dirs],
            keeps_jobs=self.keep_jobs,
            consent=lambda question: self.yes or confirm(question),
            notify=notify,
            model=self.model,
            effort=self.effort,
            approval_mode=self.approval_mode,
            on_question=on_question,
        )
