"""The usual places for secrets."""

import os
import re
from pathlib import Path

from luff.disk import read_regular

MAX_EXAMINED_BYTES = 100_000

_EXAMPLE = re.compile(r"[._-](example|sample|template|tmpl|dist|defaults?|schema)([._-]|$)|^(example|sample)\.")
_NAME = re.compile(
    r"\.env(rc)?([._-].*)?|.+\.env"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|.+\.(p12|pfx|ppk|jks|keystore)"
    r"|[._]netrc|\.(pypirc|pgpass|git-credentials|htpasswd|vault-token|dockercfg|s3cfg|boto)"
    r"|\.?credentials(\.(json|toml|ya?ml|xml|ini|csv))?|\.?secrets?\.(json|toml|ya?ml)|master\.key"
    r"|(service[_-]?account|client_secret).*\.json|.+\.tfstate(\.backup)?"
)
_PLACE = re.compile(
    r"/\.(ssh|gnupg|aws|azure|password-store)/|/\.config/gcloud/"
    r"|/(\.kube/config|\.docker/config\.json|\.config/gh/hosts\.yml)$|^/proc/[^/]+/environ$"
)
# Files of these names are as often harmless, so they count only if they hold what the second pattern finds.
_BY_CONTENT = [
    (re.compile(r"\.(pem|key|p8)$"), re.compile(rb"PRIVATE KEY|\A(?!.*-----BEGIN )", re.DOTALL)),
    (
        re.compile(r"/\.(npmrc|yarnrc\.yml)$"),
        re.compile(rb"(?i)(_auth|authtoken|_password)\w*\s*[=:]\s*(?![\s\"']*\$)"),
    ),
    (re.compile(r"/\.git/(.+/)?config$"), re.compile(rb"(?i)https?://[^/\s]+@|extraheader|password|token")),
]


def is_secret(file: Path) -> bool:
    """A folder is none, so a virtual environment called `.env` can be read."""
    name, place = file.name.casefold(), file.as_posix().casefold()
    if (_NAME.fullmatch(name) and not _EXAMPLE.search(name)) or _PLACE.search(place):
        return not os.path.isdir(file)  # noqa: PTH112 - Path's raises for a name that is too long
    return any(where.search(place) and _holds(file, what) for where, what in _BY_CONTENT)


def _holds(file: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        return bool(pattern.search(read_regular(file, MAX_EXAMINED_BYTES)))
    except OSError:  # One that is not in the tree may be in git's history, and a large one is a bundle or a document.
        return not os.path.lexists(file)
