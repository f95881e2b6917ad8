"""Fetching one page, within bounds, and only from the addresses that were judged."""

import asyncio
import contextlib
import socket
import urllib.parse
from collections.abc import Mapping

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from luff.decoding import decode
from luff.providers import certificates
from luff.providers.proxies import system_proxy_for
from luff.threads import in_thread
from luff.tools.addresses import Address, address_of, is_private
from luff.tools.errors import ToolError
from luff.tools.invocation import WebAccess
from luff.version import VERSION

SECONDS, MAX_BYTES, MAX_REDIRECTS = 30, 5_000_000, 5
ERROR_CHARACTERS = 2000
_HEADERS = {"User-Agent": f"Luff/{VERSION}", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
_UNREAD = ["script", "style", "noscript", "template", "svg", "iframe", "nav", "title"]


async def fetch(address: Address, access: WebAccess) -> str:
    try:
        async with asyncio.timeout(SECONDS):
            return await _following(address, access)
    except TimeoutError:
        raise ToolError(f"{address.host} did not give the page in {SECONDS} s.") from None
    except (aiohttp.ClientError, OSError) as error:
        raise ToolError(f"Cannot fetch from {address.host}: {error or type(error).__name__}") from None


async def _following(address: Address, access: WebAccess) -> str:
    """A redirect to another site is left to the model, whose next call is then judged like any other."""
    for _ in range(MAX_REDIRECTS + 1):
        async with (
            await _client_for(address, access) as client,
            client.get(address.url, allow_redirects=False) as reply,
        ):
            if not (300 <= reply.status < 400 and (location := reply.headers.get("Location"))):
                return await _text_of(reply, address, access)
        try:
            target = address_of(urllib.parse.urljoin(address.url, location))
        except ValueError:
            raise ToolError(f"{address.host} redirected to something that is no address.") from None
        if not target.is_same_site_as(address):
            return f"It redirects to another site, which was not fetched: {target.url}"
        address = target
    raise ToolError(f"{address.host} redirected more than {MAX_REDIRECTS} times.")


async def _client_for(address: Address, access: WebAccess) -> aiohttp.ClientSession:
    """The name is looked up once, so that it cannot lead elsewhere between the check and the connection."""
    proxy = None if address.is_plainly_private else system_proxy_for(address.url)
    try:
        found = await in_thread(lambda: socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM))
    except socket.gaierror:
        if not proxy:
            raise
        found = []  # Only the proxy can look it up.
    ips = {str(place[0]): family for family, _, _, _, place in found}
    if any(map(is_private, ips)) and not access.may_be_private:
        access.private_hosts.add(address.host)
        raise ToolError(
            f"Not fetched: {address.host} leads to a private address. Call again to ask the user about that."
        )
    connector = aiohttp.TCPConnector(resolver=None if proxy else _Fixed(ips), ssl=await certificates.trusted())
    return aiohttp.ClientSession(connector=connector, headers=_HEADERS, proxy=proxy)


class _Fixed(AbstractResolver):
    def __init__(self, ips: Mapping[str, int]) -> None:
        self._ips = ips

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=ip, port=port, family=its_family, proto=0, flags=flags)
            for ip, its_family in self._ips.items()
        ]

    async def close(self) -> None:
        pass


async def _text_of(reply: aiohttp.ClientResponse, address: Address, access: WebAccess) -> str:
    body = bytearray()
    while len(body) < MAX_BYTES and (piece := await reply.content.read(min(1 << 16, MAX_BYTES - len(body)))):
        body += piece
    text = await in_thread(lambda: _as_text(bytes(body), reply, address.url))
    if reply.status >= 400:  # The body often says why.
        raise ToolError(f"{address.url} gave HTTP {reply.status}.\n{access.fenced(text[:ERROR_CHARACTERS])}")
    return text if len(body) < MAX_BYTES else f"[Only the first {MAX_BYTES // 10**6} MB of it were read.]\n{text}"


def _as_text(body: bytes, reply: aiohttp.ClientResponse, url: str) -> str:
    kind = reply.content_type
    if body.startswith(b"%PDF-") or (decoded := decode(body, declared=reply.charset)).is_binary:
        raise ToolError(f"It is not a page or a text, but {kind!r:.80}. Download it to the scratch folder to read it.")
    return _as_markdown(decoded.text, url) if "html" in kind else decoded.text


def _as_markdown(html: str, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    title = page.title.get_text().strip() if page.title else ""
    for element in page.find_all(_UNREAD):
        element.extract()
    for link in page.find_all(["base", "a"], href=True):
        with contextlib.suppress(ValueError):
            link["href"] = urllib.parse.urljoin(url, str(link["href"]))
            url = str(link["href"]) if link.name == "base" else url
    for image in page.select('img[src^="data:"]'):
        image["src"] = ""
    try:
        converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
        text = converter.convert_soup(page)
    except RecursionError:
        text = page.get_text("\n", strip=True)
    return f"{title}\n\n{text.strip()}".strip()
