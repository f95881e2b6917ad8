"""All that one session is run with, put together from what the caller asked for."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from luff import prompts
from luff.assembly import instructions, presets
from luff.core import events as ev
from luff.core.chain import Chain
from luff.core.conversation import Call, Context, storable
from luff.core.events import Config, Event
from luff.core.features.subagents import DELEGATE
from luff.core.goals import REPORT_GOAL
from luff.core.inbox import drop_model_questions
from luff.core.phrases import Phrases
from luff.core.policy import Hooks, Ids, Limits, TurnPolicy
from luff.core.state.agent import AgentState
from luff.core.state.instructions import USE_SKILL
from luff.core.state.session import SessionState
from luff.core.verdicts import HandledInCore, Refuse, Verdict
from luff.ids import new_secret_id
from luff.options import Observer, OnQuestion
from luff.providers.base import Model
from luff.selection.models import Models
from luff.selection.router import Router
from luff.settings.schema import VARIABLE, Preset, Settings
from luff.system import Shell
from luff.tools import guides, toolbox
from luff.tools.base import Tool
from luff.tools.hooks import Hook
from luff.tools.mcp import names
from luff.tools.permissions import Policy
from luff.tools.rule_set import SHELL, OwnRules, RuleSet
from luff.tools.sandbox import Sandbox
from luff.tools.skills import Skill, listed
from luff.tools.traits import Need
from luff.tools.workspace import Workspace

if TYPE_CHECKING:
    from luff.schemas import Shape
    from luff.telemetry.tracing import Tracing
    from luff.tools.mcp.tools import Served

INSTRUCTIONS_CHANGED = "The tools, or instructions such as AGENTS.md, have changed."
MOVED = "The model's instructions now name its new folder."
_EXPORTERS_KEYS = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")


class Environment(Struct, frozen=True, dict=True):
    model: Model  # The tools, the prompt and the room for output are fitted to it.
    models: Models
    router: Router
    config: Config
    built_from: Config | None  # the session's own, as it then stood
    brings_chain: bool  # Otherwise the session keeps the one that it has.
    settings: Settings
    reads_settings: bool  # from the user's files
    published: bool
    workspace: Workspace
    builtin_tools: bool | Sequence[str]
    own_tools: Sequence[Tool]
    served: "Served | None"
    all_skills: Mapping[str, Skill]
    permissions: RuleSet
    hooks: Sequence[Hook]
    sandbox: Sandbox
    shell: Shell
    instructions: str | None
    limits: Limits
    on_question: OnQuestion | None
    context: Callable[[], object]  # what the caller has given this session's tools
    store_variables: Collection[str]
    observers: Sequence[Observer]
    tracing: "Tracing | None"
    private_hosts: set[str]  # the names that `web_fetch` has found to lead to private addresses
    output_shapes: "Callable[[], Sequence[Shape]]"  # with the checks of the caller's types, if it is in this process
    is_detached: Callable[[], bool]  # whether this process has left its terminal
    keeps_jobs: bool = False
    git_state: str = ""  # as it was when the session began
    brief: ev.Brief | None = None  # of a subagent

    def fitted_to(self, model: Model) -> "Environment":
        return replace(self, model=model)

    def with_late_tools(self, agent: AgentState) -> "Environment":
        """They join before a turn's first request, or when the model has waited for them."""
        may_join = agent.progress.steps == 0 or any(name == names.WAIT for name, _, _ in agent.progress.last_step)
        if self.served and may_join and (latest := self.served.latest()) is not self.served:
            return replace(self, served=latest)
        return self

    def with_rules_of(self, state: SessionState) -> "Environment":
        permissions = self.permissions.with_own(OwnRules(tuple(state.summary.forbids.values()), state.allows))
        if permissions is self.permissions:
            return self
        if self.served:
            self.served.check_rules([*state.summary.forbids.values(), *state.allows])
        return replace(self, permissions=permissions, workspace=replace(self.workspace, rules=permissions))

    def for_agent(self, agent: AgentState) -> "Environment":
        if not agent.id:
            return self
        told = "\n\n".join(filter(None, [self.instructions, prompts.subagent(), agent.brief.instructions]))
        own = replace(self, brief=agent.brief, instructions=told)
        entered = agent.assignment.entered if agent.assignment else None
        return own._in_worktree(entered) if entered else own

    def _in_worktree(self, entered: ev.WorktreeEntered) -> "Environment":
        root = Path(entered.workspace)
        permissions = self.permissions.for_workspace(root)
        workspace = replace(self.workspace, root=root, project=Path(entered.worktree.path), rules=permissions)
        sandbox = Sandbox(self.sandbox.settings, workspace, self.sandbox.other_workspaces)
        return replace(self, workspace=workspace, permissions=permissions, sandbox=sandbox, git_state="")

    @property
    def secret_variables(self) -> set[str]:
        tokens = (VARIABLE.fullmatch(preset.token or "") for preset in self.settings.agents.values())
        keys = self.models.catalogue.secret_variables()
        if self.settings.mcp_servers:
            from luff.tools.mcp.servers import secret_variables

            keys = keys | secret_variables(self.settings.mcp_servers.values())
        return {*keys, *self.store_variables, "LUFF_TOKEN", *_EXPORTERS_KEYS, *(match[1] for match in tokens if match)}

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        added = [*self.own_tools, *(self.served.tools() if self.served else ())]
        tools = toolbox.assemble(self.builtin_tools, added, self.model.profile.tools)
        tools = {name: tool for name, tool in tools.items() if self.skills or not (tool.built_in and name == USE_SKILL)}
        return toolbox.for_subagent(tools, self.brief.tools) if self.brief else tools

    @cached_property
    def skills(self) -> Mapping[str, Skill]:
        chosen = self.brief.skills if self.brief else None
        return {name: skill for name, skill in self.all_skills.items() if chosen is None or name in chosen}

    @property
    def specialists(self) -> Mapping[str, Preset]:
        """The presets that can be delegated to. A published agent learns nothing of the others."""
        return {} if self.published else {name: it for name, it in self.settings.agents.items() if not it.published}

    @property
    def output_room(self) -> int:
        """The most bytes of one result to show: about a quarter of a small window."""
        return min(50_000, self.model.window)

    @property
    def phrases(self) -> Phrases:
        return prompts.phrases(self.model.profile.phrases, for_subagent=self.brief is not None)

    @property
    def is_guided(self) -> bool:
        """A very small model has no room for guides, and a published agent's folder is a stranger's."""
        return self.model.profile.system is None and not self.published

    def hooked(self, kind: ev.HookKind, tool: str | None) -> bool:
        return any(hook.applies(kind, tool) for hook in self.hooks)

    def guards_of(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of these files that a deny rule keeps from being changed, each with the rule."""
        if not (self.permissions.guarding or self.permissions.closes_files):
            return {}
        tree = self.workspace.tree
        return {path: rule for path in paths if (rule := self.permissions.guard_of(tree.path_of(path)))}

    def workspace_for(self, agent: AgentState) -> Workspace:
        return self.workspace if agent.config.sandbox else self._workspace_outside_sandbox

    @cached_property
    def _workspace_outside_sandbox(self) -> Workspace:
        """The file tools may leave the project only if a command could."""
        is_denied = any(rule.pattern is None for rule in self.permissions.denying(SHELL))
        has_shell = SHELL in self.tools and self.tools[SHELL].built_in and not is_denied
        return replace(self.workspace, confined=self.published or not has_shell)

    def sandbox_for(self, agent: AgentState) -> Sandbox | None:
        return self.sandbox if agent.config.sandbox else None

    def skills_for(self, agent: AgentState) -> Mapping[str, Skill]:
        """A skill that is the user's alone is there only for the task in which they have called for it."""
        said = [each.text for each in agent.inbox.said_to_it if (each.place or 0) >= (agent.inbox.task_at or 0)]
        return {name: it for name, it in self.skills.items() if not it.is_the_users or any(map(it.is_invoked_by, said))}

    def permission_policy(self, state: SessionState, agent: AgentState) -> Policy:
        is_sandboxed = agent.config.sandbox
        can_ask = self.on_question is not None and not agent.progress.terms.unattended
        return Policy(
            tools=self.tools,
            rules=self.permissions,
            mode=agent.config.approval_mode,
            workspace=self.workspace_for(agent),
            grants=state.grants,
            posix_shell=self.shell.posix,
            can_ask=self.on_question is not None,
            known_files=agent.files,
            is_hooked=lambda tool: self.hooked("afterTool", tool),
            sandbox=self.sandbox_for(agent),
            commands_run_unasked=is_sandboxed and (self.published or self.settings.sandbox.auto_allow),
            files_are_contested=is_sandboxed and self.published and bool(state.summary.jobs or state.subagents),
            may_only_read=agent.config.approval_mode == "plan" and (agent.brief.approval_mode == "plan" or not can_ask),
            private_hosts=self.private_hosts,
        )

    def assess(self, call: Call, state: SessionState, agent: AgentState) -> Verdict:
        verdict = self.permission_policy(state, agent).assess(call)
        if isinstance(verdict, HandledInCore) and call.name == DELEGATE:
            if verdict.arguments["worktree"] and (self.published or not (self.workspace.project / ".git").exists()):
                return Refuse("Not run: a worktree needs a git repository, and there is none. Leave `worktree` out.")
            known_tools = [*toolbox.BUILT_IN, *self.tools]
            return presets.delegation(
                verdict.arguments, self.specialists, self._chain, known_tools, sandboxed=agent.config.sandbox
            )
        return verdict

    def turn_policy(self) -> TurnPolicy:
        hooks = Hooks(
            before_tools=frozenset(name for name in self.tools if self.hooked("beforeTool", name)),
            on_message=self.hooked("onMessage", None),
            at_stop=self.hooked("stop", None),
        )
        return TurnPolicy(
            phrases=self.phrases,
            ids=Ids(seed=new_secret_id(), turns_are_secret=self.published),
            window=self.model.window,
            patience=self.settings.steering.patience,
            limits=self.limits,
            hooks=hooks,
            acknowledges=self.settings.steering.ack,
            is_attended=self.on_question is not None,
            long_message_path=str(self.workspace.outputs / "message-"),
            excerpt_bytes=self.output_room,
            keeps_jobs=self.keeps_jobs,
            cache_refreshes=self.settings.model.cache_refreshes,
        )

    def changes(self, state: SessionState) -> list[Event]:
        """The events that bring a session into line with this environment."""
        events: list[Event] = []
        stored, agent = state.summary.config, state.main
        config = self.config if self.brings_chain else replace(self.config, chain=stored.chain)
        config = replace(config, sandbox=config.sandbox or stored.sandbox)
        unpins = self.brings_chain and not config.chain.auto and agent.route.pinned is not None
        if config.chain != stored.chain or unpins:
            events += drop_model_questions(state.summary)
        if stored != config or unpins:
            events.append(ev.SessionConfigured(config, chosen=unpins))
        return events + self.context_changes(agent, INSTRUCTIONS_CHANGED, config.approval_mode)

    def context_changes(self, agent: AgentState, reason: str, mode: ev.ApprovalMode | None = None) -> list[Event]:
        """The date and the state of git are not in the basis, so a resumed session keeps its prompt and its cache."""
        offered = [tool for tool in self.tools.values() if tool.name != REPORT_GOAL or agent.goal.has_tool]
        specs = tuple(presets.advertised(tool, self.specialists) for tool in offered)
        own = self.model.profile.system
        listing = listed(self.skills.values()) if USE_SKILL in self.tools else None
        skills = prompts.skills(listing) if listing else None
        told = "\n\n".join(filter(None, [skills, self.instructions])) or None
        found = guides.at_start(self.workspace, users=self.reads_settings) if self.is_guided else guides.Guides()
        facts = [specs, own, ascii(told), found.texts, ascii(self.workspace.added)]
        if (basis := hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]) == agent.request.basis:
            return []
        if own is not None:
            system = storable("\n\n".join(filter(None, [own, told])))
        else:
            system = instructions.compose(self.workspace, self.shell, found.texts, told)
            if any(tool.built_in and tool.traits.needs & (Need.WRITE | Need.COMMAND) for tool in offered):
                about = instructions.about_session(self.workspace, mode or agent.config.approval_mode, self.git_state)
                system = f"{system}\n\n{about}"
        if agent.request.moved_at and not agent.request.basis:
            reason = MOVED
        context = Context(system, specs, has_fillers=False)
        change = ev.ContextRebased(context, basis, reason) if agent.sent else ev.ContextSet(context, basis)
        return [change, *(() if self.brief else map(ev.Notice, found.notices))]

    def _chain(self, name: str) -> Chain:
        return self.models.chain(name, self.settings.routing)
