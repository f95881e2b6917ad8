"""Keeping keys, tokens and the values of headers out of errors, in which servers like to quote them."""

import re
import urllib.parse

from luff.providers.grants import Grant
from luff.providers.target import Target

# An error about one of these is no use without its value.
_PUBLIC = ("anthropic-beta", "anthropic-version", "api-version", "content-type", "accept")


def redacted(data: bytes, target: Target, grant: Grant) -> bytes:
    """A secret may be quoted with escapes. A very short one could be any word, and is no secret."""
    named = [*target.headers.items(), *urllib.parse.parse_qsl(urllib.parse.urlsplit(target.base_url).query)]
    values = [value for name, value in named if name not in _PUBLIC]
    last_words = [value.rpartition(" ")[2] for value in values]  # what follows `Bearer`
    for secret in sorted([grant.key or "", *grant.secrets, *values, *last_words], key=len, reverse=True):
        if len(secret) > 6:
            data = re.sub(rb"\\*".join(re.escape(bytes([byte])) for byte in secret.encode()), b"[key]", data)
    return data
