"""The shape of `settings.json`, and errors that say where a value departs from it."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from luff.core.chain import Action, FailureKind, OnFailure
from luff.core.effort import Effort
from luff.core.events import DEFAULT_QUEUE, ApprovalMode, HookKind, When
from luff.errors import UsageError

HOOK_SECONDS = 30.0
EMBEDDED = "embedded"  # the `routing.localClassifier` that needs no server
# A value that stands for an environment variable.
VARIABLE = re.compile(r"\$\{?(\w+)\}?")

Positive = Annotated[int, Meta(gt=0)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Amount = Annotated[float, Meta(ge=0)]
PolicyKey = Literal[FailureKind, "transient", "terminal"]


class Section(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    pass


class ModelChoice(Section, frozen=True):
    """`name` is provider:name, local or auto. Several with commas between them are a chain.

    `cacheRefreshes` is how often in one wait the prompt cache may be kept alive. 0 turns that off.
    """

    name: str = "auto"
    effort: Effort | None = None
    cache_refreshes: Annotated[int, Meta(ge=0, le=24)] = 3


class Price(Section, frozen=True):
    """US dollars for a million tokens."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ModelFacts(Section, frozen=True):
    context_window: Positive | None = None
    max_output_tokens: Positive | None = None
    images: bool | None = None
    price: Price | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)


class ProviderSettings(Section, frozen=True):
    """A provider of your own, or changes to a built-in one. A key or a header's value may be written as $VARIABLE.

    `apiKeyCommand` prints a key, which is used for `apiKeySeconds`. `region` is for bedrock and vertex, and `project`
    for vertex.
    """

    api: Literal["openai-chat", "openai-responses", "anthropic", "gemini"] | None = None
    base_url: str | None = None
    api_key: str | None = None
    api_key_command: Annotated[str, Meta(pattern=r"\S")] | None = None
    api_key_seconds: Annotated[float, Meta(gt=0)] | None = None
    headers: dict[str, str] = field(default_factory=dict)
    region: str | None = None
    project: str | None = None
    paid_api_key: str | None = None
    billing_url: str | None = None
    proxy: str | None = None
    idle_timeout: Annotated[float, Meta(gt=0)] | None = None
    models: dict[str, ModelFacts] = field(default_factory=dict)


class ChainEntry(Section, frozen=True, omit_defaults=True):
    """A model of a chain, and what to do about each kind of failure."""

    model: str
    effort: Effort | None = None
    max_attempts: Positive | None = None
    is_last_resort: bool = False
    actions: dict[PolicyKey, Action] = field(default_factory=dict)
    state_transitions: dict[PolicyKey, Literal["terminal", "sticky_retry", "sticky"]] = field(default_factory=dict)


class Routing(Section, frozen=True):
    """The tiers that auto chooses from, how it chooses, and what to do when a model fails."""

    strong: list[str | ChainEntry] | None = None
    fast: list[str | ChainEntry] | None = None
    utility: list[str | ChainEntry] | None = None
    on_failure: OnFailure = "ask"
    classifier: Literal["two-way", "numerical", "off"] = "two-way"
    threshold: Annotated[int, Meta(ge=1, le=100)] = 50
    local_classifier: str | None = None
    examples: str | None = None
    deadline: Annotated[float, Meta(gt=0, le=600)] = 2.0
    strategies: tuple[str, ...] = ()


class Steering(Section, frozen=True):
    """`patience` is the seconds that a `next` steer waits for a running tool.

    `typingHold` is the seconds after your last key for which no change starts. 0 turns that off.
    """

    default: When = "next"
    patience: Amount = 1.0
    typing_hold: Amount = 10.0
    ack: bool = True
    ack_model: str | None = None


RULE = re.compile(r"\s*([\w-]+\*?)\s*(?:\((.*\S.*)\))?\s*", re.DOTALL)  # its tool and its pattern


class InheritedRule(str):
    """A deny rule that the user did not write for this run: it is a session's own, or from a file not trusted."""


class Permissions(Section, frozen=True):
    """Rules such as shell(git diff *) and read_file(.env). A deny rule wins."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class HookCommand(Section, frozen=True):
    """It gets JSON on standard input. With no `tools` it applies to all. `cwd` starts at the workspace."""

    command: Annotated[str, Meta(pattern=r"\S")]
    tools: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = HOOK_SECONDS
    cwd: str | None = None


class SandboxSettings(Section, frozen=True):
    """`read` and `write` are further paths to show, and `env` further variables to pass."""

    enabled: bool = False
    auto_allow: bool = False
    network: bool = False
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()


class GemmaClassifier(Section, frozen=True):
    host: str = "http://localhost:9379"
    model: Annotated[str, Meta(min_length=1)] = "gemma3-1b-gpu-custom"
    api: Literal["gemini", "openai-chat"] = "gemini"


class GemmaRouter(Section, frozen=True):
    enabled: bool = False
    auto_start_server: bool = True
    classifier: GemmaClassifier = GemmaClassifier()


class Experimental(Section, frozen=True):
    model_steering: bool = True
    gemma_model_router: GemmaRouter = GemmaRouter()


class Preset(Section, frozen=True):
    """An agent, for a session of the server or for a subagent. It can only narrow what they have."""

    description: str = ""
    prompt: str | None = None
    model: str | None = None
    effort: Effort | None = None
    tools: list[str] | None = None
    skills: list[str] | None = None
    approval_mode: ApprovalMode | None = None
    max_steps: Positive | None = None
    max_time: Annotated[float, Meta(gt=0)] | None = None
    max_tokens: Positive | None = None
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    sandbox: bool = False
    queue: Name = DEFAULT_QUEUE
    workspace: str | None = None
    published: bool = False
    token: str | None = None
    rate_limit: Positive = 60  # requests a minute
    skill_compose: bool | None = None  # by default, as `server` has it


class Server(Section, frozen=True):
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    skill_compose: bool = False  # The run routes behave as that project's own front end needs.


class McpOAuth(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A client that you have registered with the authorization server `issuer`."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    callback_port: Annotated[int, Meta(ge=0, le=65535)] = 0


class McpServer(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A `command` to start, or a `url`. Other programs read the same entries, so their keys are passed over."""

    type: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str | bool | int | float] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    oauth: McpOAuth | bool = True
    tool_timeout: Annotated[float, Meta(gt=0)] = 600.0
    disabled: bool = False


class Tracing(Section, frozen=True):
    """`endpoint` is the URL that takes OTLP traces over HTTP. With `content`, spans hold what was said and done."""

    endpoint: Annotated[str, Meta(pattern=r"^https?://")] | None = None
    content: bool = False


class Settings(Section, frozen=True):
    """Luff's settings.json."""

    model: ModelChoice = ModelChoice()
    providers: dict[str, ProviderSettings] = field(default_factory=dict)
    approval_mode: ApprovalMode = "default"
    steering: Steering = Steering()
    permissions: Permissions = Permissions()
    hooks: dict[HookKind, list[HookCommand]] = field(default_factory=dict)
    sandbox: SandboxSettings = SandboxSettings()
    mcp_servers: dict[str, McpServer] = field(default_factory=dict)
    snapshots: bool = True
    alerts: bool = True
    experimental: Experimental = Experimental()
    routing: Routing = Routing()
    agents: dict[Name, Preset] = field(default_factory=dict)
    server: Server = Server()
    tracing: Tracing = Tracing()
    store: str | None = None


def json_schema() -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([Settings])
    root = definitions.pop("Settings")
    root["properties"] = {"$schema": {"type": "string"}, **root["properties"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def parse(data: object, source: str) -> Settings:
    if isinstance(data, Mapping):
        data = {key: value for key, value in data.items() if key != "$schema"}
    try:
        return msgspec.convert(data, Settings)
    except msgspec.ValidationError as error:
        place, problem = _fault(data, msgspec.inspect.type_info(Settings), "") or ("", str(error))
        raise UsageError(f"{source}: {place}{': ' if place else ''}{problem}") from None


def suggest(word: str, choices: list[str]) -> str:
    """A sentence that helps with a `word` that is not among the `choices`."""
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(choices)}."


def _fault(value: object, expected: msgspec.inspect.Type, place: str) -> tuple[str, str] | None:
    """Find the first unknown key or choice. msgspec reports those without the alternatives or a map's key."""
    info = msgspec.inspect
    match expected, value:
        case info.UnionType(types=[inner, info.NoneType()]), _ if value is not None:
            return _fault(value, inner, place)
        case info.LiteralType(values=choices), _ if value not in choices:
            return place, f"{value!r} is not allowed. {suggest(str(value), [str(choice) for choice in choices])}"
        case info.UnionType(types=[info.StrType(), inner]), dict():
            return _fault(value, inner, place)
        case info.ListType(item_type=inner), list(items):
            return next(filter(None, (_fault(item, inner, f"{place}[{i}]") for i, item in enumerate(items))), None)
        case info.DictType(key_type=keys, value_type=inner), dict(entries):
            if fault := next(filter(None, (_fault(key, keys, place) for key in entries)), None):
                return fault
            children = dict.fromkeys(entries, inner)
        case info.StructType(fields=fields, cls=section), dict(entries):
            children = {each.encode_name: each.type for each in fields}
            if not expected.forbid_unknown_fields:
                entries = {key: item for key, item in entries.items() if key in children}
            if unknown := [key for key in entries if key not in children]:
                return place, f"unknown key {unknown[0]!r}. {suggest(str(unknown[0]), list(children))}"
        case _:
            return None
    for key, item in entries.items():
        if fault := _fault(item, children[key], f"{place}.{key}".lstrip(".")):
            return fault
    if isinstance(expected, info.StructType):
        try:
            msgspec.convert(value, section)
        except msgspec.ValidationError as error:
            problem, _, inside = str(error).partition(" - at `$")
            return f"{place}{inside.rstrip('`')}".lstrip("."), re.sub("`", "", problem)
    return None
