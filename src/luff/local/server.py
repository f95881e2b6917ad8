"""The child process that serves a GGUF file with llama.cpp.

It reads its options as one line of JSON, prints its address, and ends when its standard input closes, as it does
when its parent dies. One that is given a port is for others to find, and stays.
"""

import json
import os
import sys
import threading
from typing import Any

import psutil

# For the prompts that the server has set aside, such as a conversation during a summary. llama.cpp's default is 8 GiB.
PROMPT_CACHE_MIB = 1024


def _threads() -> int:
    if (chosen := os.environ.get("LUFF_LOCAL_THREADS", "")).isdecimal():
        return max(int(chosen), 1)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(getattr(psutil.Process(), "cpu_affinity", lambda: range(cores))()))


def _serve(options: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = options["path"]
    params.hostnames, params.port = ["127.0.0.1"], options["port"]
    params.api_keys = [options["key"]]  # It allows every origin, so without a key any web page could use it.
    params.n_ctx, params.n_parallel = options["window"], 1
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    params.use_jinja, params.warmup, params.ui = True, False, False
    if options["template"]:
        params.chat_template = options["template"]
    return xllamacpp.Server(params)


def _main() -> None:
    options = json.loads(sys.stdin.readline())
    address = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever llama.cpp prints goes to the log.

    def end_with_parent() -> None:
        sys.stdin.read()
        os._exit(0)

    watcher = threading.Thread(target=threading.Event().wait if options["port"] else end_with_parent, daemon=True)
    watcher.start()
    server = _serve(options)
    print(server.listening_address, file=address, flush=True)
    watcher.join()


if __name__ == "__main__":
    _main()
