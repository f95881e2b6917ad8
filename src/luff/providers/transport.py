"""Requests to one provider's address: the URL, the headers and the key."""

import asyncio
import contextlib
import urllib.parse
from collections.abc import Callable
from typing import Any

import msgspec

from luff.providers import headers
from luff.providers.base import ModelFailure
from luff.providers.credentials import Credentials
from luff.providers.grants import Grant
from luff.providers.pool import Pool, Response
from luff.providers.proxies import proxy_for
from luff.providers.target import Target

MAX_PAGE_BYTES = 16 * 1024 * 1024
_URL_PUNCTUATION = "%/?:@!$&'()*+,;="  # With the percent sign, what the user has quoted is not quoted twice.

# From a key to the headers of a wire format.
OwnHeaders = Callable[[str | None], dict[str, str]]


class Transport:
    def __init__(self, target: Target, credentials: Credentials) -> None:
        self._target, self._credentials = target, credentials
        self.proxy = proxy_for(target)
        self.base_path = urllib.parse.urlsplit(target.base_url).path.rstrip("/")
        self._pool = Pool(target.base_url, self.proxy)

    async def close(self) -> None:
        await self._credentials.close()
        await self._pool.close()

    async def post(self, path: str, own: OwnHeaders, body: list[bytes]) -> tuple[Response, Grant]:
        """`path` follows the base URL. A key that can be renewed and is refused is renewed once."""
        grant = await self._credentials.current()
        response = await self._send(self.base_path + path, own, body, grant, self._target.idle_timeout)
        # AWS answers an expired signature with 403.
        if self._target.renews_key and (response.status == 401 or (grant.sign and response.status == 403)):
            response.close()
            self._credentials.refused(grant)
            grant = await self._credentials.current()
            response = await self._send(self.base_path + path, own, body, grant, self._target.idle_timeout)
        return response, grant

    async def page(self, path: str, own: OwnHeaders, body: dict[str, Any] | None, seconds: float) -> Any:
        """The JSON at a path of the same host, or None if anything goes wrong."""
        pieces = None if body is None else [msgspec.json.encode(body)]
        try:
            grant = await self._credentials.current()  # It has a limit of its own, and the first request needs it too.
            async with asyncio.timeout(seconds):
                with contextlib.closing(await self._send(path, own, pieces, grant, seconds)) as response:
                    if response.status != 200 or response.content_type != "application/json":
                        return None
                    return msgspec.json.decode(await response.first_bytes(MAX_PAGE_BYTES))
        except (ModelFailure, OSError, ValueError, RecursionError, msgspec.DecodeError):
            return None

    async def _send(
        self, path: str, own: OwnHeaders, body: list[bytes] | None, grant: Grant, idle_seconds: float
    ) -> Response:
        method, target = "GET" if body is None else "POST", self._with_query(path)
        sent = self._headers(own, grant)
        if grant.sign:
            sent = grant.sign(method, self._pool.url_of(target), sent, b"".join(body or ()))
        return await self._pool.request(method, target, sent, body or (), idle_seconds)

    def _with_query(self, path: str) -> str:
        path, _, own_query = path.partition("?")
        query = "&".join(filter(None, [own_query, urllib.parse.urlsplit(self._target.base_url).query]))
        return urllib.parse.quote(f"{path}?{query}" if query else path, safe=_URL_PUNCTUATION)

    def _headers(self, own: OwnHeaders, grant: Grant) -> dict[str, str]:
        names = self._target.key_headers if grant.key else ()
        keyed = {name: f"Bearer {grant.key}" if name == "authorization" else str(grant.key) for name in names}
        usual = {"content-type": "application/json", **own(None if keyed else grant.key), **keyed, **grant.headers}
        return headers.joined(usual, self._target.headers)
