"""Which proxy a request goes through."""

import os
import sys
from urllib.parse import urlsplit

from luff.errors import UsageError
from luff.providers.target import Target


def proxy_for(target: Target) -> str | None:
    """The provider's own, where an empty one means none; or else the system's. Loopback never has one."""
    if target.is_on_this_machine:
        return None
    if target.proxy is None:
        return system_proxy_for(target.base_url)
    return _as_url(target.proxy, f"providers.{target.provider}.proxy")


def system_proxy_for(url: str) -> str | None:
    # urllib.request is slow to import, and on Linux it would only look at the environment.
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import urllib.request

    parts = urlsplit(url)
    proxies = {} if urllib.request.proxy_bypass(parts.hostname or "") else urllib.request.getproxies()
    scheme = parts.scheme if parts.scheme in proxies else "all"
    return _as_url(proxies.get(scheme, ""), f"{scheme.upper()}_PROXY")


def _as_url(proxy: str, source: str) -> str | None:
    if not proxy:
        return None
    url = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := url.partition("://")[0]).lower() not in ("http", "https"):
        raise UsageError(f"{source} names a {scheme} proxy. Luff needs an http:// or https:// one.")
    return url
