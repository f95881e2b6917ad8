"""Logging in to a server. The SDK does the protocol, and keeps the tokens under the server's exact URL.

Only `luff mcp login` opens a browser. The bridge uses and refreshes the tokens that it finds.
"""

import shlex
from collections.abc import Collection, Sequence

from mcp.client import oauth

from luff.core.text import one_line
from luff.errors import UsageError
from luff.settings.home import mcp_logins
from luff.settings.schema import McpOAuth, McpServer

_USER = "local"


def is_possible(server: McpServer) -> bool:
    has_own_token = any(name.lower() == "authorization" for name in server.headers)
    return bool(server.url) and server.oauth is not False and not has_own_token


def auth_for(server: McpServer, steps: oauth.OAuthSteps | None = None) -> oauth.UserAuth:
    url = server.url or ""
    app = oauth.OAuthApp(
        "Luff",
        store=oauth.FileOAuthStore(mcp_logins(), encryption_key=None),
        server_settings={url: _settings(server.oauth)} if isinstance(server.oauth, McpOAuth) else None,
        steps=steps,
    )
    return app.auth(url, user_id=_USER)


async def log_in(server: McpServer, scopes: Sequence[str]) -> None:
    """Prints an address, opens it in the browser, and waits until the user has agreed there."""
    try:
        await oauth.authorize_in_browser(auth_for(server, _WithScopes(scopes)))
    except oauth.PreRegistrationRequiredError as error:
        raise UsageError(
            f"Cannot log in: {error.issuer} takes only clients that are registered with it. Register one there, and "
            f'add to the server\'s entry: "oauth": {{"issuer": "{error.issuer}", "clientId": "…"}}'
        ) from None
    except oauth.OAuthError as error:
        raise UsageError(f"Cannot log in: {_worded(error)}.") from None


async def log_out(server: McpServer) -> bool | None:
    """Whether the tokens were revoked as well as deleted. None if there were none."""
    try:
        auth = auth_for(server)
        had_tokens = await auth.get_tokens() is not None
        revoked = await auth.delete_tokens()
    except oauth.OAuthError as error:
        raise UsageError(f"Cannot log out: {_worded(error)}.") from None
    return revoked if had_tokens else None


def failure_in(error: BaseException | None) -> oauth.OAuthError | None:
    if error is None or isinstance(error, oauth.OAuthError):
        return error
    return failure_in(error.__cause__)


def advice(name: str, error: oauth.OAuthError, scopes: Collection[str]) -> str:
    """A clause about the server. The `scopes` are those that the login has asked for."""
    if not isinstance(error, oauth.AuthorizationRequiredError):
        return f"its login cannot be used: {_worded(error)}"
    command = ["luff", "mcp", "login", name]
    if not (error.challenge and error.challenge.insufficient_scope):
        return f"it needs a login. Run: {shlex.join(command)}"
    if set(error.challenge.scopes) <= set(scopes):
        return "it refuses your account, though the login has asked for every scope that it names"
    for scope in error.challenge.scopes[:20]:
        command += ["--scope", scope[:200]]
    return f"it needs more access than the login has. Run: {shlex.join(command)}"


class _WithScopes(oauth.OAuthSteps):
    def __init__(self, scopes: Sequence[str]) -> None:
        self._scopes = [word for scope in scopes for word in scope.split()]

    async def select_scopes(self, ctx: oauth.StepContext, discovery: oauth.Discovery, /) -> list[str]:
        return list(dict.fromkeys([*await super().select_scopes(ctx, discovery), *self._scopes]))


def _settings(given: McpOAuth) -> oauth.ServerSettings:
    # Without an issuer, the server could name any authorization server, which would then be sent the secret.
    if not (given.client_id and given.issuer):
        return oauth.ServerSettings()
    client = oauth.RegisteredClient(issuer=given.issuer, client_id=given.client_id, client_secret=given.client_secret)
    return oauth.ServerSettings(
        client=client,
        redirect_uri=f"http://localhost:{given.callback_port}/callback",
        allow_fixed_redirect_uri=True,  # With one issuer, there is no other to mistake it for.
    )


def _worded(error: oauth.OAuthError) -> str:
    """Without the authorization server's own description, which can quote what it was sent."""
    if error.reason == "insecure_server_url":
        return "tokens are sent only over HTTPS, or to this machine"
    return one_line(str(error), 300).rstrip(".")
