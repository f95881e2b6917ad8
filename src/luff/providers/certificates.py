"""The certificate authorities that Luff trusts, and importing aiohttp without waiting for them.

aiohttp reads OpenSSL's twice as it is imported, which is a sixth of a launch.
"""

import functools
import importlib
import os
import ssl
import sys
import threading

_loaders: list[threading.Thread] = []


def import_aiohttp() -> None:
    """The certificates that verify are read in a thread, and the others not at all."""
    load, importer = ssl.SSLContext.set_default_verify_paths, threading.current_thread()

    def in_background(context: ssl.SSLContext) -> None:
        if threading.current_thread() is not importer:
            load(context)
        elif context.verify_mode != ssl.CERT_NONE:
            _loaders.append(loader := threading.Thread(target=load, args=[context]))
            loader.start()

    ssl.SSLContext.set_default_verify_paths = in_background  # type: ignore[method-assign, assignment]
    try:
        importlib.import_module("aiohttp")
    finally:
        ssl.SSLContext.set_default_verify_paths = load  # type: ignore[method-assign]


def trusted() -> ssl.SSLContext | bool:
    """What to give aiohttp as `ssl`. True stands for its own context, which follows SSL_CERT_FILE and SSL_CERT_DIR."""
    if not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")) and (context := _of_system()):
        return context
    wait()
    return True


@functools.cache
def _of_system() -> ssl.SSLContext | None:
    """None where OpenSSL's file is the system's store. There truststore would read it again for each connection."""
    if sys.platform not in ("darwin", "win32") and ssl.get_default_verify_paths().cafile:
        return None
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def wait() -> None:
    """Before the first connection over TLS."""
    while _loaders:
        _loaders.pop().join()
