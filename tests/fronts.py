"""A host in front of a loopback provider, which has pages of its own and notes every request as it came."""

import contextlib
import http.client
import json
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Front(ThreadingHTTPServer):
    """`pages` maps a path to its JSON, or to a function from the request to that, or to a status and headers."""

    def __init__(self, provider, pages=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.pages, self.seen = provider, pages or {}, []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def posts(self):
        return [each for each in self.seen if each.method == "POST"]

    @property
    def paths(self):
        return [each.path for each in self.seen]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(raw) if raw.startswith(b"{") else None
        request = SimpleNamespace(method=self.command, path=path, query=query, headers=headers, body=body, raw=raw)
        self.server.seen.append(request)
        if path in self.server.pages:
            page = self.server.pages[path]
            page = page(request) if callable(page) else page
            status, more = page if isinstance(page, tuple) else (200, {})
            self._answer(status, {"content-type": "application/json", **more}, json.dumps(page).encode())
        elif body:
            self._pass_on(path, body)
        else:
            self._answer(404, {}, b"")

    do_GET = do_POST

    def _pass_on(self, path, body):
        if path.endswith(("/messages", "Predict")):
            path, body = "/v1/messages", {"model": "in the path", **body}
        elif "/models/" in path:
            path = f"/v1beta/models/{path.rpartition('/')[2]}"
        else:
            path = "/v1/responses" if path.endswith("/responses") else "/v1/chat/completions"
        address = urllib.parse.urlsplit(self.server.provider.base_url).netloc
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request("POST", path, json.dumps(body))
            response = connection.getresponse()
            self._answer(response.status, {"content-type": response.headers["content-type"]}, response.read())

    def _answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
