"""The tool that reads a web page."""

from luff.core.calls import Output
from luff.tools.invocation import Invocation
from luff.tools.traits import Need, described, first_of


@described("Fetch", subject=first_of("url"), kind="read", needs=Need.WEB, read_only=True)
async def web_fetch(call: Invocation, url: str) -> Output:
    """Read a web page, as Markdown."""
    from luff.tools.addresses import address_of
    from luff.tools.fetching import fetch

    call.output.write((await fetch(address_of(url), call.web)).encode(errors="replace"))
    return Output(call.web.fenced(call.output.text() or "(The page is empty.)"))
