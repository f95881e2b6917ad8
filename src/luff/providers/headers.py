"""The headers that the user adds to a provider's requests."""

import re
from collections.abc import Mapping

from luff.errors import ModelUnavailableError, UsageError
from luff.settings.schema import VARIABLE

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
ANTHROPIC_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
_OF_THE_TRANSPORT = ("accept-encoding", "content-length", "transfer-encoding")


def from_settings(written: Mapping[str, str], setting: str, environ: Mapping[str, str]) -> dict[str, str]:
    """With lower-case names, and each $VARIABLE filled in."""
    for variable in (name for value in written.values() for name in VARIABLE.findall(value)):
        if not environ.get(variable, "").strip():
            raise ModelUnavailableError(f"{setting} uses ${variable}, which is not set.")
    filled = {name: VARIABLE.sub(lambda found: environ[found[1]].strip(), value) for name, value in written.items()}
    return _checked(filled, setting)


def from_anthropic_variable(environ: Mapping[str, str]) -> dict[str, str]:
    """It has one `Name: value` a line. As in Anthropic's SDK, a line with no colon is passed over."""
    lines = (line.partition(":") for line in environ.get(ANTHROPIC_VARIABLE, "").split("\n"))
    return _checked({name: value for name, colon, value in lines if colon}, ANTHROPIC_VARIABLE)


def joined(own: Mapping[str, str], users: Mapping[str, str]) -> dict[str, str]:
    """The user's have the last word, but their betas are added to those that the request needs."""
    headers = {name.lower(): value for name, value in own.items()}
    betas = [each["anthropic-beta"] for each in (headers, users) if each.get("anthropic-beta")]
    return {**headers, **users} | ({"anthropic-beta": ",".join(betas)} if betas else {})


def _checked(headers: Mapping[str, str], source: str) -> dict[str, str]:
    checked = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not re.fullmatch(r"[a-z0-9!#$%&'*+.^_`|~-]+", name):
            raise UsageError(f"{source} has a name that no header can have. Use letters, digits and hyphens.")
        if name in _OF_THE_TRANSPORT:
            raise UsageError(f"{source} cannot set {name}, which depends on the request.")
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"{source}: the value of {name} holds a line break, or a character that is not ASCII.")
    return checked
