"""Web addresses: which host one names, whether that is private, and which rules cover it. Nothing here connects."""

import contextlib
import fnmatch
import ipaddress
import re
import socket
import urllib.parse

from msgspec import Struct

from luff.errors import UsageError
from luff.tools.errors import ToolError

MAX_URL_CHARACTERS = 2000
_PORTS = {"http": 80, "https": 443}
_PRIVATE_NAME = re.compile(r"[^.]+|.*\.(localhost|local|localdomain|internal|intranet|lan|home|corp|home\.arpa)")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Address(Struct, frozen=True):
    scheme: str
    host: str  # in ASCII and lower case, or an IP address in its usual form
    port: int
    rest: str  # the path and the query

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """Written out again, so that no client can read another host in it than was judged."""
        return f"{self.scheme}://{self.host_and_port.removesuffix(f':{_PORTS[self.scheme]}')}{self.rest}"

    @property
    def is_plainly_private(self) -> bool:
        return is_private(self.host) if _as_ip(self.host) else bool(_PRIVATE_NAME.fullmatch(self.host))

    def is_covered_by(self, pattern: str) -> bool:
        return pattern == self.host_and_port or fnmatch.fnmatchcase(self.host, pattern.strip("[]"))

    def is_same_site_as(self, other: "Address") -> bool:
        is_upgrade = (other.scheme, other.port, self.scheme, self.port) == ("http", 80, "https", 443)
        return self.host == other.host and (is_upgrade or (self.scheme, self.port) == (other.scheme, other.port))


def address_of(url: str) -> Address:
    if len(url := url.strip()) > MAX_URL_CHARACTERS:
        raise ToolError(f"Not fetched: the URL is over {MAX_URL_CHARACTERS:,} characters.")
    try:
        parts = urllib.parse.urlsplit(url if "://" in url else f"https://{url}")
        host, port = _usual_form(parts.hostname or ""), parts.port
    except ValueError as error:
        raise ToolError(f"Not fetched: that is not a URL ({error}).") from None
    if parts.scheme not in _PORTS or not re.fullmatch(r"[a-z0-9_.:-]+", host):
        raise ToolError("Not fetched: give an http:// or https:// URL.")
    if "@" in parts.netloc:
        raise ToolError("Not fetched: a URL may not have a user or a password in it.")
    rest = urllib.parse.urlunsplit(("", "", "", parts.query, ""))
    return Address(parts.scheme, host, port or _PORTS[parts.scheme], (parts.path or "/") + rest)


def is_private(ip: str) -> bool:
    """Whether it is anything but an ordinary address of the internet. One that carries another counts as that too."""
    address = ipaddress.ip_address(ip.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        carried = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            carried = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        if carried:
            return is_private(str(carried))
        if address.is_site_local:
            return True
    return not address.is_global or address.is_multicast or address.is_reserved


def host_pattern(written: str, rule: str) -> str:
    pattern = written.lower().removeprefix("domain:")
    if not re.fullmatch(r"[a-z0-9_.*:\[\]-]+", pattern):
        raise UsageError(f"Rule {rule!r}: write a host, such as docs.python.org, *.python.org or localhost:3000.")
    return pattern


def _usual_form(host: str) -> str:
    host = host if ":" in host else host.encode("idna").decode().lower().removesuffix(".")
    return _as_ip(host) or host


def _as_ip(host: str) -> str | None:
    """The system also takes 127.1 and 0x7f000001 for addresses."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(host))
    with contextlib.suppress(OSError, ValueError):
        return socket.inet_ntoa(socket.inet_aton(host))
    return None
