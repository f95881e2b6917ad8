"""Which proxy a request goes through."""

from luff.errors import UsageError
from luff.providers.target import Target


def proxy_for(target: Target) -> str | None:
    """The provider's own, where an empty one means none; or else the environment's. Loopback never has one."""
    if target.is_on_this_machine:
        return None
    import urllib.parse
    import urllib.request

    parts = urllib.parse.urlsplit(target.base_url)
    proxy, source = target.proxy, f"providers.{target.provider}.proxy"
    if proxy is None and not urllib.request.proxy_bypass(parts.hostname or ""):
        proxies = urllib.request.getproxies()
        scheme = parts.scheme if parts.scheme in proxies else "all"
        proxy, source = proxies.get(scheme), f"{scheme.upper()}_PROXY"
    if proxy and "://" in proxy and not proxy.lower().startswith(("http://", "https://")):
        raise UsageError(f"{source} names a {proxy.partition('://')[0]} proxy. Luff needs an http:// or https:// one.")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None
