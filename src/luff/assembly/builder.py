"""From what the caller asked for, and what a session has stored, to the environment that the session is run with."""

import functools
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from luff import system
from luff.assembly import presets
from luff.assembly.environment import Environment
from luff.assembly.modes import Modes, modes_for
from luff.assembly.places import tree_of
from luff.core.chain import Chain
from luff.core.conversation import Usage
from luff.core.effort import Effort
from luff.core.events import PUBLISHED, Budget, Config, SessionCreated
from luff.core.state.files import KnownFiles
from luff.core.state.instructions import USE_SKILL
from luff.core.summary import Summary
from luff.errors import UsageError
from luff.options import AgentOptions, SessionOptions
from luff.presentation.notices import log_name
from luff.providers.base import Model
from luff.providers.catalogue import Catalogue, is_local
from luff.routing import policy
from luff.selection.classifiers import Classifiers
from luff.selection.models import ModelChoice, Models
from luff.selection.router import Router
from luff.selection.utility_models import UtilityModels
from luff.settings.project import checked_folder
from luff.settings.schema import InheritedRule, Preset, Settings
from luff.store import Store
from luff.telemetry import exporters
from luff.tools import toolbox
from luff.tools.hooks import Hook
from luff.tools.mcp import names
from luff.tools.permissions import Policy
from luff.tools.rule_set import OwnRules, RuleSet
from luff.tools.sandbox import Sandbox
from luff.tools.skills import Skill, discover
from luff.tools.workspace import Workspace

if TYPE_CHECKING:
    from luff.schemas import Shape
    from luff.tools.mcp.material import Material
    from luff.tools.mcp.servers import Server, Servers
    from luff.tools.mcp.tools import Served
    from luff.tools.prompt_files import PromptCommands


class LocalSession(Struct):
    """What this process knows of a session that the journal does not have."""

    has_model: bool = False  # The caller's choice of model has had its say, and does not override the session's again.
    has_chosen_mode: bool = False  # The user has set it in this process, so the caller's mode no longer counts.
    has_chosen_effort: bool = False  # The same, for the effort.
    is_only_visited: bool = False  # The caller's mode was not given for it, and can only narrow its own.
    context: object = None  # what the caller has given its tools
    output_shapes: "tuple[Shape, ...]" = ()  # of the runs that are awaited here


class EnvironmentBuilder:
    def __init__(self, options: AgentOptions, store: Store) -> None:
        self.options, self._store, self._told = options, store, set[str]()
        self.models = Models(Catalogue(options.settings.providers, os.environ), options.consent, self._notify)
        helpers, gemma = UtilityModels(self.models, store), options.settings.experimental.gemma_model_router
        classifiers = Classifiers(self.models, helpers, gemma, impatient=options.interactive)
        self.router = Router(self.models, helpers, classifiers, options.strategies)
        self._sessions: dict[str, LocalSession] = {}
        self.is_detached = False
        self._servers: Servers | None = None
        self._private_hosts: set[str] = set()
        self.tracing = exporters.tracing_for(options.settings.tracing, options.tracer_provider, self._notify)

    @property
    def servers(self) -> "Servers":
        """A run with no MCP server never imports them."""
        from luff.tools.mcp.servers import Servers

        self._servers = self._servers or Servers(self._store, self._notify)
        return self._servers

    def local(self, id: str) -> LocalSession:
        return self._sessions.setdefault(id, LocalSession())

    def let_go_of(self, id: str) -> None:
        """For a session that nothing here holds any more.

        A service's options are only defaults, so it need remember nothing. Any other caller's would override the
        user's later choices when the session is opened again.
        """
        if self.options.role.is_service:
            self._sessions.pop(id, None)
        elif local := self._sessions.get(id):
            local.context = None

    async def check_change(self, stored: Summary, *, chain: Chain | None, sandbox: bool, budget: Budget | None) -> None:
        """Raises if the session could not run with these.

        A change of mode alone reads no file, so nothing can keep the user from narrowing it.
        """
        could_be_refused = budget or sandbox or (chain and stored.budget.cost)
        if could_be_refused and self.options.role.runs_turns:
            config = stored.config
            config = replace(config, chain=chain or config.chain, sandbox=sandbox or config.sandbox)
            await self.build(stored.id, replace(stored, config=config, budget=budget or stored.budget), first=False)

    async def chain(self, choice: ModelChoice, stored: Summary) -> Chain:
        settings = self.settings_for(Path(stored.workspace))
        if not self.options.role.runs_turns:
            return self._named(choice, settings)
        return (await self._opened(self.models.chain(choice, settings.routing), settings))[0]

    async def founding(self, id: str, session_options: SessionOptions) -> SessionCreated:
        """Raises if the session could not run. With workers, the keys, the workspace and the sandbox are theirs."""
        options = self._narrowed(session_options)
        preset = _preset_of(session_options, options.settings)
        if options.role.runs_turns:
            environment = await self.build(id, None, session_options)
            root, config = environment.workspace.root, environment.config
        else:
            choice = session_options.model or preset.model or options.model
            chain = Chain() if choice in (None, "auto") else self._named(choice, options.settings)
            root = self._new_root(id, session_options)
            config = self._config(options, options.settings, chain, session_options, stored=None, first=True)
        owner = PUBLISHED if session_options.published else options.role.owner
        return SessionCreated(
            workspace=str(root), owner=owner, config=config, preset=session_options.preset, queue=preset.queue
        )

    async def close(self) -> None:
        if self._servers:
            await self._servers.close()
        if self.tracing:
            await self.tracing.close()
        await self.router.classifiers.close()
        await self.models.close()

    async def build(
        self, id: str, stored: Summary | None, session_options: SessionOptions | None = None, *, first: bool = True
    ) -> Environment:
        """Only the `first` environment brings the caller's choice of model: later, the user may have made another."""
        session_options = session_options or _options_of(stored)
        options = self._narrowed(session_options)
        root = _root_of(stored) if stored else checked_folder(self._new_root(id, session_options))
        settings = options.settings if session_options.published else self.settings_for(root)
        permissions = self.rules(settings, root, stored)
        self._check_helpers(settings)
        wanted = self._wanted(settings, stored, session_options, first)
        chain, usable = await self._opened(wanted or (stored.config.chain if stored else Chain()), settings)
        in_use = next((model for model in usable if stored and model.name == stored.model), usable[0])
        config = self._config(options, settings, chain, session_options, stored, first)
        budget = stored.budget if stored else session_options.budget
        if options.limits.cost or (budget and budget.cost):
            await self._check_prices(chain, settings)
        home = options.workspace if session_options.published else root  # of its skills and servers
        workspace = self.workspace(id, root, permissions, published=session_options.published)
        skills = self._skills(
            options, self.workspace(id, home, permissions) if session_options.published else workspace
        )
        inherited = tuple(self._store.folder(source).resolve() for source in (stored.forked_from if stored else ()))
        workspace = replace(workspace, skills=tuple(skill.folder for skill in skills.values()), inherited=inherited)
        sandbox = Sandbox(settings.sandbox, workspace, self._store.workspaces)
        if config.sandbox:
            sandbox.check()
        return Environment(
            model=in_use,
            models=self.models,
            router=self.router,
            config=config,
            brings_chain=wanted is not None,
            built_from=stored.config if stored else None,
            settings=settings,
            reads_settings=options.read_settings is not None and not session_options.published,
            published=session_options.published,
            workspace=workspace,
            builtin_tools=options.builtin_tools,
            own_tools=options.tools,
            served=await self._served(options, settings, home, permissions),
            all_skills=skills,
            permissions=permissions,
            hooks=self.hooks(settings),
            sandbox=sandbox,
            shell=system.find_shell(),
            instructions=options.instructions,
            limits=options.limits,
            on_question=options.on_question,
            context=lambda: self._known_of(id).context,
            store_variables=self._store.secret_variables,
            observers=(*options.observers, *([self.tracing.observe] if self.tracing else ())),
            tracing=self.tracing,
            private_hosts=self._private_hosts,
            output_shapes=lambda: self._known_of(id).output_shapes,
            is_detached=lambda: self.is_detached,
            keeps_jobs=options.keeps_jobs,
        )

    def workspace(self, id: str, root: Path, rules: RuleSet | None, *, published: bool = False) -> Workspace:
        tree = tree_of(root, self._store, published=published)
        added = () if published else tuple(self.options.added_folders)
        outputs = self._store.folder(id).resolve()
        return Workspace(root, tree.project, outputs, tree.private, rules, added=added, buffers=self.options.buffers)

    def rules(self, settings: Settings, root: Path, stored: Summary | None = None) -> RuleSet:
        kept = map(InheritedRule, stored.config.deny if stored else ())
        permissions = replace(settings.permissions, deny=(*settings.permissions.deny, *kept))
        return RuleSet(permissions, toolbox.names_with(self.options.tools), root)

    def stored_workspace(self, stored: Summary) -> Workspace:
        root, published = _root_of(stored), stored.owner == PUBLISHED
        settings = self.options.settings if published else self.settings_for(root)
        return self.workspace(stored.id, root, self._rules_with_forbids(settings, root, stored), published=published)

    def drop_allow_rules(self) -> None:
        """Those that the settings files no longer have. Nothing else of theirs is taken up."""
        options, rules = self.options, self.options.settings.permissions
        if options.read_settings:
            kept = options.read_settings(options.workspace).permissions.allow
            rules = replace(rules, allow=tuple(rule for rule in rules.allow if rule in kept))
            self.options = replace(options, settings=replace(options.settings, permissions=rules))

    def policy_for_new_session(self) -> Policy:
        """What would judge its commands. This needs no model."""
        options, settings = self.options, self.options.settings
        rules, is_sandboxed = self.rules(settings, options.workspace), options.sandbox or settings.sandbox.enabled
        workspace = replace(self.workspace("", options.workspace, rules), confined=is_sandboxed)
        return Policy(
            tools=toolbox.assemble(options.builtin_tools, options.tools, None),
            rules=rules,
            mode=options.approval_mode or settings.approval_mode,
            workspace=workspace,
            grants=(),
            posix_shell=system.find_shell().posix,
            can_ask=True,
            known_files=KnownFiles(),
            sandbox=Sandbox(settings.sandbox, workspace, self._store.workspaces) if is_sandboxed else None,
            commands_run_unasked=is_sandboxed and settings.sandbox.auto_allow,
        )

    def prompt_commands(self, stored: Summary) -> "PromptCommands":
        from luff.tools.prompt_files import PromptCommands

        workspace, options = self.stored_workspace(stored), self._narrowed(_options_of(stored))
        commands = PromptCommands(workspace, self._skills(options, workspace), users=options.read_settings is not None)
        for problem in commands.problems:
            self._notify(problem)
        return commands

    def check_worktrees(self) -> None:
        if not self.options.role.runs_turns:
            raise UsageError("This server leaves the files to its workers, so it cannot make or merge a worktree.")

    def mcp_material(self, stored: Summary) -> "Material | None":
        """The prompts and resources of the session's servers, other than those that a rule denies as a whole."""
        if stored.owner == PUBLISHED or not self.options.role.runs_turns:
            return None
        root = Path(stored.workspace)
        if not (settings := self.settings_for(root)).mcp_servers:
            return None
        from luff.tools.mcp.material import Material

        async def start(chosen: Collection[str]) -> "Sequence[Server]":
            return await self.servers.start({name: settings.mcp_servers[name] for name in chosen}, checked_folder(root))

        rules = self._rules_with_forbids(settings, root, stored)
        wanted = self._narrowed(_options_of(stored)).mcp_tools
        usable = [
            name
            for name, entry in settings.mcp_servers.items()
            if any(names.reaches(each, name) for each in wanted)
            and not (entry.disabled or rules.denying(f"{names.of_server(name)}__"))
        ]
        return Material(usable, start)

    def has_shell(self, stored: Summary) -> bool:
        tools = self._narrowed(_options_of(stored)).builtin_tools
        return tools if isinstance(tools, bool) else "shell" in tools

    def hooks(self, settings: Settings) -> list[Hook]:
        """A misspelt tool's name would leave that tool unguarded."""
        written = [
            Hook(on, it.command, it.tools, it.timeout, it.cwd) for on, hooks in settings.hooks.items() for it in hooks
        ]
        for hook in (hooks := [*self.options.hooks, *written]):
            toolbox.check_names(hook.tools, toolbox.names_with(self.options.tools), f"hooks.{hook.on}")
        return hooks

    def _known_of(self, id: str) -> LocalSession:
        """As `local`, but it keeps no new record."""
        return self._sessions.get(id) or LocalSession()

    def _narrowed(self, session_options: SessionOptions) -> AgentOptions:
        if not session_options.preset:
            return self.options
        return presets.narrowed(self.options, session_options.preset, published=session_options.published)

    def _rules_with_forbids(self, settings: Settings, root: Path, stored: Summary) -> RuleSet:
        return self.rules(settings, root, stored).with_own(OwnRules(tuple(stored.forbids.values())))

    def _skills(self, options: AgentOptions, workspace: Workspace) -> dict[str, Skill]:
        if options.builtin_tools is not True and USE_SKILL not in (options.builtin_tools or ()):
            return {}
        found, problems = discover(workspace, users=options.read_settings is not None)
        missing = [
            f"An agent names the skill {it!r}, which is not there." for it in options.skills or () if it not in found
        ]
        for problem in (*problems, *missing):
            self._notify(problem)
        return {name: skill for name, skill in found.items() if options.skills is None or name in options.skills}

    async def _served(
        self, options: AgentOptions, settings: Settings, root: Path, permissions: RuleSet
    ) -> "Served | None":
        def is_wanted(tool: str) -> bool:
            return any(names.covers(each, tool) for each in options.mcp_tools) and not permissions.denying(tool)

        entries = settings.mcp_servers.items()
        wanted = {name: it for name, it in entries if any(names.reaches(each, name) for each in options.mcp_tools)}
        if not wanted:
            return None
        from luff.tools.mcp.tools import Served

        started = await self.servers.start(wanted, root)
        check_rules = functools.partial(self.servers.check_rules, configured=settings.mcp_servers, started=started)
        hooked = (tool for hook in self.hooks(settings) for tool in hook.tools)
        check_rules([*settings.permissions.allow, *settings.permissions.deny, *hooked, *options.mcp_tools])
        return Served(started, is_wanted, check_rules=check_rules).latest()

    async def _check_prices(self, chain: Chain, settings: Settings) -> None:
        helpers = policy.utility_models(settings, self.models.catalogue, chain.models[0])[:1]
        for name in filter(None, [*chain.models, *helpers, settings.steering.ack_model]):
            if not (is_local(name) or self.models.directory.facts(name).problem):
                model = await self.models.get(name)
                if await model.cost(Usage(1000, 1000)) is None:
                    provider, _, own = name.partition(":")
                    raise UsageError(
                        f"A limit on cost cannot be kept, since the price of {name} is not known. "
                        f"Set providers.{provider}.models.{own}.price, or limit tokens instead."
                    )

    async def _opened(self, chain: Chain, settings: Settings) -> tuple[Chain, list[Model]]:
        self.router.check(settings)
        opened = await self.models.opened(chain)
        if chain.fast:
            await self.router.classifiers.prepare(settings.routing)
        return opened

    def _named(self, choice: ModelChoice, settings: Settings) -> Chain:
        chain = self.models.chain(choice, settings.routing)
        for name in chain.models:
            self.models.catalogue.check(name)
        return chain

    def _new_root(self, id: str, session_options: SessionOptions) -> Path:
        if session_options.published:
            return system.private_folder(self._store.folder(id) / "workspace").resolve()
        own = _preset_of(session_options, self.options.settings).workspace
        return self.options.workspace / own if own else self.options.workspace

    def settings_for(self, root: Path) -> Settings:
        options = self.options
        return options.read_settings(root) if options.read_settings and root != options.workspace else options.settings

    def _wanted(
        self, settings: Settings, stored: Summary | None, session_options: SessionOptions, first: bool
    ) -> Chain | None:
        """None leaves a stored session its chain, so that a key that has turned up since cannot move it elsewhere."""
        choice, routing = self.options.model, settings.routing
        stored = stored if stored and stored.config.chain.links else None
        if stored is None:
            preset = _preset_of(session_options, settings)
            choice = session_options.model or preset.model or choice
        is_only_a_default = stored is not None and self.options.role.is_service
        if choice is not None and first and not is_only_a_default:
            return self.models.chain(choice, routing)
        if choice is not None:
            self.models.chain(choice, routing)  # The stored chain may name the caller's own model objects.
        if stored is None:
            return self.models.chain(policy.default_choice(settings, os.environ), routing)
        rewritten = stored.config.chain.auto and (routing.strong or routing.fast)
        return self.models.chain("auto", routing) if rewritten else None

    def _effort(
        self, settings: Settings, stored: Summary | None, session_options: SessionOptions, first: bool
    ) -> Effort | None:
        """As with the model, a service's own is only a default for new sessions."""
        if stored:
            overrides = first and not (self.options.role.is_service or self._known_of(stored.id).has_chosen_effort)
            return (self.options.effort if overrides else None) or stored.config.effort
        return session_options.effort or _preset_of(session_options, settings).effort or self.options.effort

    def _config(
        self,
        options: AgentOptions,
        settings: Settings,
        chain: Chain,
        session_options: SessionOptions,
        stored: Summary | None,
        first: bool,
    ) -> Config:
        local = self._known_of(stored.id) if stored else LocalSession()
        if stored and local.has_chosen_mode and not options.role.is_service:
            modes = Modes(stored.config.approval_mode, stored.config.after_plan)
        else:
            only_narrows = local.is_only_visited
            modes = modes_for(options, settings, session_options, stored, first=first, only_narrows=only_narrows)
        if stored and modes.is_narrowed:
            name, was = log_name(stored), stored.config.approval_mode
            self._notify(f"Session {name} ran in the mode {was}, and goes on in the stricter {modes.now}.")
        sandboxed = (
            options.sandbox
            or session_options.sandbox
            or settings.sandbox.enabled
            or bool(stored and stored.config.sandbox)
        )
        return Config(
            chain=chain,
            approval_mode=modes.now,
            default_when=settings.steering.default,
            steering=settings.experimental.model_steering,
            after_plan=modes.after_plan,
            typing_hold=settings.steering.typing_hold,
            effort=self._effort(settings, stored, session_options, first),
            usual_effort=settings.model.effort,
            sandbox=sandboxed,
            deny=tuple(dict.fromkeys([*(stored.config.deny if stored else ()), *options.deny_flags])),
        )

    def _check_helpers(self, settings: Settings) -> None:
        """A helper that fails is done without, so a mistake in its name would otherwise never show."""
        for name in [*policy.utility_models(settings, self.models.catalogue, ""), settings.steering.ack_model]:
            if name and not is_local(name) and (problem := self.models.directory.facts(name).problem):
                self._notify(f"The helper model {name} is left out: {problem}.")

    def _notify(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.options.notify(text)


def _root_of(stored: Summary) -> Path:
    if stored.worktree and not Path(stored.worktree.path).is_dir():
        raise UsageError(
            f"The worktree {stored.worktree.path} is gone. "
            f"To go on in the project: luff worktree discard --session {stored.id}"
        )
    return checked_folder(Path(stored.workspace))


def _preset_of(session_options: SessionOptions, settings: Settings) -> Preset:
    return presets.find(settings, session_options.preset) if session_options.preset else Preset()


def _options_of(stored: Summary | None) -> SessionOptions:
    return SessionOptions(preset=stored.preset, published=stored.owner == PUBLISHED) if stored else SessionOptions()
