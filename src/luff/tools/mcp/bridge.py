"""The bridge's own program. It lives until its standard input closes."""

import asyncio
import logging
import os
import sys
import threading

import msgspec

from luff.process_trees import kill_trees
from luff.tools.mcp.messages import MARK, Report, Request

LEAVING_SECONDS = 0.5


def main() -> None:
    logging.disable()  # The SDK writes a traceback for each stray line of a server's.
    loop, requests = asyncio.new_event_loop(), asyncio.Queue[Request | None]()
    closed = threading.Event()

    def read() -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(requests.put_nowait, msgspec.json.decode(line, type=Request))
        if loop.is_running():
            loop.call_soon_threadsafe(requests.put_nowait, None)
            closed.wait(LEAVING_SECONDS)
            kill_trees([], MARK, str(os.getpid()))
        os._exit(0)

    def report(message: Report) -> None:
        if not closed.is_set():
            try:
                sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
                sys.stdout.buffer.flush()
            except OSError:  # Luff has gone.
                closed.set()

    (reader := threading.Thread(target=read, daemon=True)).start()
    from luff.tools.mcp.client import serve

    loop.run_until_complete(serve(requests, report))
    closed.set()
    reader.join()


if __name__ == "__main__":
    main()
