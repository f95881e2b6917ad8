"""Each agent's settings: the mock as its provider, no approvals, and no telemetry, tracing or checks for updates.

Each function takes the mock's URL and the folder to work in. It returns files for the home folder, and an environment.
"""

CODEX = """
model = "mock"
model_provider = "mock"
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", wire_api = "responses" }}
approval_policy = "never"
sandbox_mode = "danger-full-access"
web_search = "disabled"
check_for_update_on_startup = false
tui.animations = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
features = {{ apps = false, plugins = false, remote_plugin = false, daemon_auto_start = false, daemon_updates = false }}
projects."{work}".trust_level = "trusted"
"""


def luff(url, work):
    provider = {"api": "openai-chat", "baseUrl": f"{url}/v1", "models": {"luff": {"contextWindow": 10**7}}}
    settings = {"model": {"name": "mock:luff"}, "providers": {"mock": provider}, "approvalMode": "yolo"}
    return {"luff/settings.json": settings}, {}


def claude(url, work):
    files = {
        ".claude.json": {
            "hasCompletedOnboarding": True,
            "hasSeenAutoDefaultNudge": True,
            "customApiKeyResponses": {"approved": ["mock"]},
            "projects": {str(work): {"hasTrustDialogAccepted": True}},
        },
        ".claude/settings.json": {
            "permissions": {"defaultMode": "acceptEdits", "allow": ["Bash"]},
            "fileCheckpointingEnabled": True,
            "promptSuggestionEnabled": False,
        },
    }
    quiet = _switched_on("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
    return files, quiet | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "mock"}


def opencode(url, work):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "mock"},
        "models": {"mock": {"limit": {"context": 10**7, "output": 10**6}}},
    }
    settings = {
        "model": "mock/mock",
        "provider": {"mock": provider},
        "permission": "allow",
        "snapshot": True,
        "autoupdate": False,
        "share": "disabled",
    }
    features = "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"
    quiet = _switched_on(*(f"OPENCODE_DISABLE_{feature}" for feature in features))
    files = {
        ".config/opencode/opencode.json": settings,
        # Without these two it tries at every launch to download its library for plugins, which a user would have.
        ".config/opencode/package-lock.json": {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}},
        ".config/opencode/node_modules/.keep": "",
        ".local/state/opencode/kv.json": {"animations_enabled": False},  # They take most of a core.
    }
    return files, quiet


def codex(url, work):
    return {".codex/config.toml": CODEX.format(url=url, work=work)}, {}


def pi(url, work):
    provider = {
        "baseUrl": f"{url}/v1",
        "api": "openai-completions",
        "apiKey": "mock",
        "models": [{"id": "mock", "contextWindow": 10**7}],
    }
    settings = {
        "defaultProvider": "mock",
        "defaultModel": "mock",
        "enableAnalytics": False,
        "enableInstallTelemetry": False,
        "cacheWarming": "off",
    }
    files = {".pi/agent/models.json": {"providers": {"mock": provider}}, ".pi/agent/settings.json": settings}
    return files, _switched_on("PI_OFFLINE", "PI_SKIP_VERSION_CHECK")


def gemini(url, work):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "tools": {"useRipgrep": False},
        "model": {"disableLoopDetection": True},
    }
    environment = {"GEMINI_API_KEY": "mock", "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    return {".gemini/settings.json": settings}, environment


def library(url, work):
    quiet = _switched_on("OPENAI_AGENTS_DISABLE_TRACING", "PYDANTIC_AI_NO_VERSION_CHECK", "PYDANTIC_AI_NO_BANNER")
    return {}, quiet | {"OPENAI_API_KEY": "mock", "OPENAI_BASE_URL": f"{url}/v1"}


def _switched_on(*names):
    return dict.fromkeys(names, "1")


SETTINGS = {"luff": luff, "claude": claude, "opencode": opencode, "codex": codex, "pi": pi, "gemini": gemini}
