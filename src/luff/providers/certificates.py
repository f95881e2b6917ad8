"""The certificate authorities that Luff trusts. Reading them takes a tenth of a launch, so a thread does it."""

import asyncio
import functools
import os
import ssl
import sys
from concurrent.futures import Future, ThreadPoolExecutor


def start_reading() -> Future[ssl.SSLContext]:
    return _reading(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


async def trusted() -> ssl.SSLContext:
    return await asyncio.shield(asyncio.wrap_future(start_reading()))


@functools.cache
def _reading(file: str | None, folder: str | None) -> Future[ssl.SSLContext]:
    # Not a daemon's thread: OpenSSL crashes if the process ends under it.
    return ThreadPoolExecutor(1).submit(ssl.create_default_context if file or folder else _of_system)


def _of_system() -> ssl.SSLContext:
    # Where OpenSSL's file is the system's store, truststore would only read it again for each connection.
    if sys.platform not in ("darwin", "win32") and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
