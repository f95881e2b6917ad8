"""The command that adds one of Luff's extras, for the way in which this copy was installed."""

import json
import sys
from importlib import util
from pathlib import Path

import rtoml


def how_to_add(extra: str) -> str:
    """It names where this copy came from. The bare name could fetch a stranger's package from an index."""
    prefix = Path(sys.prefix)
    if (receipt := prefix / "uv-receipt.toml").exists():  # uv installs a tool afresh, so its extras are named again.
        had = rtoml.load(receipt)["tool"]["requirements"][0].get("extras", [])
        return f"uv tool install {_this_copy_with({*had, extra})}"
    wanted = _this_copy_with({extra})
    if (prefix / "pipx_metadata.json").exists():
        return f"pipx runpip luff install {wanted}"
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f"{python} -m pip install {wanted}" if util.find_spec("pip") else f"uv pip install -p {python} {wanted}"


def _this_copy_with(extras: set[str]) -> str:
    import urllib.parse
    import urllib.request
    from importlib import metadata

    listed = f"[{','.join(sorted(extras))}]"
    origin = json.loads(metadata.distribution("luff").read_text("direct_url.json") or "{}")
    if not origin:
        return f'".{listed}" (in the folder of Luff\'s source)'
    if origin.get("dir_info", {}).get("editable"):
        return f'-e "{urllib.request.url2pathname(urllib.parse.urlsplit(origin["url"]).path)}{listed}"'
    if "vcs_info" not in origin:
        return f'"luff{listed} @ {origin["url"]}"'
    url, revision = origin["url"], origin["vcs_info"].get("requested_revision")
    if sys.platform != "win32":  # There, git would take the host for a network share.
        url = url.replace("file:///", "file://localhost/")  # Python 3.11's pip refuses a git URL that has no host.
    return f'"luff{listed} @ git+{url}{f"@{revision}" if revision else ""}"'
