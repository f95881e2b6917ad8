"""Tokens, one-use sign-in codes and rate limits. Every worker reads them from the same files and store."""

import contextlib
import hashlib
import hmac
import math
import os
import secrets
import time
from pathlib import Path

import msgspec

from luff.errors import TooManyError, UsageError
from luff.settings.home import luff_home
from luff.settings.schema import VARIABLE, Settings
from luff.store import Store
from luff.system import private_folder

CODE_SECONDS = 24 * 3600


class SlowDownError(TooManyError):
    def __init__(self, text: str, seconds: int) -> None:
        super().__init__(text)
        self.seconds = seconds


class Keys:
    def __init__(self, settings: Settings, token: str | None) -> None:
        self.whereabouts: list[str] = []
        self.token = self._token(
            "The API's", "token", token or ("$LUFF_TOKEN" if os.environ.get("LUFF_TOKEN") else None)
        )
        self._agents = {
            name: self._token(f"The agent {name}'s", f"token-{name}", preset.token)
            for name, preset in settings.agents.items()
            if preset.published
        }
        if shared := [name for name, each in self._agents.items() if each == self.token]:
            raise UsageError(f"agents.{shared[0]}.token is the server's own, so its callers could do everything.")

    def admits(self, given: str, agent: str | None = None) -> bool:
        """The server's own token is good everywhere, and an agent's only for that agent."""
        valid = [self.token, *([self._agents[agent]] if agent in self._agents else [])]
        return any(hmac.compare_digest(given.encode(errors="replace"), each.encode()) for each in valid)

    def agent_of(self, given: str) -> str | None:
        """The published agent whose token this is."""
        return None if self.admits(given) else next((name for name in self._agents if self.admits(given, name)), None)

    def _token(self, whose: str, file: str, given: str | None) -> str:
        if given is None:
            token, place = _stored(path := luff_home() / "server" / file), str(path)
        elif variable := VARIABLE.fullmatch(given):
            token, place = os.environ.get(variable[1], "").strip(), variable[1]
        else:
            token, place = given.strip(), "the settings"
        if not (token and token.isascii() and token.isprintable()):
            raise UsageError(f"{whose} token, in {place}, is empty or is not plain ASCII.")
        self.whereabouts.append(f"{whose} token is in {place}.")
        return token


def new_code() -> str:
    code = secrets.token_urlsafe(24)
    _code_file(code).touch(mode=0o600)
    for other in _code_file(code).parent.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - other.stat().st_mtime > CODE_SECONDS:
                other.unlink()
    return code


def redeem(code: str) -> bool:
    """Of several that try at once, only one can remove the file."""
    try:
        age = time.time() - (file := _code_file(code)).stat().st_mtime
        file.unlink()
    except FileNotFoundError:
        return False
    return age <= CODE_SECONDS


async def spend(store: Store, agent: str, limit: int) -> None:
    """Count a request against a bucket that holds `limit` of them, and refills in a minute."""
    short = 0.0

    def change(stored: str | None) -> str:
        nonlocal short
        now = time.time()
        level, then = msgspec.json.decode(stored, type=tuple[float, float]) if stored else (limit, now)
        level = min(limit, level + max(now - then, 0) * limit / 60)
        short = max(1 - level, 0)
        return msgspec.json.encode((level if short else level - 1, now)).decode()

    await store.change_shared(f"rate {agent}", change)
    if short:
        seconds = math.ceil(short * 60 / limit)
        raise SlowDownError(
            f"This agent's rate limit is {limit:,} requests a minute. Try again in {seconds} s.", seconds
        )


def _code_file(code: str) -> Path:
    return private_folder(luff_home() / "server" / "codes") / hashlib.sha256(code.encode(errors="replace")).hexdigest()


def _stored(path: Path) -> str:
    """Made at first use. Two servers that start at once get the same one, since a link cannot replace a file."""
    try:
        if not path.exists():
            draft = private_folder(path.parent) / f".{secrets.token_hex(6)}"
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_urlsafe(32) + "\n", "ascii")
            with contextlib.suppress(FileExistsError):
                path.hardlink_to(draft)
            draft.unlink()
        return path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UsageError(f"Cannot keep a token in {path}: {error.strerror}.") from None
