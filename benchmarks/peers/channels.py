"""How each agent is steered by a program: JSON lines on its standard input or, for opencode, HTTP."""

import contextlib
import http.client
import itertools
import json
import re
import subprocess
import threading
from uuid import uuid4

from peers.trial import PROMPT, TrialError, awaited, expect, kill_family


class Channel:
    def __init__(self, trial):
        self.trial, self._numbers = trial, itertools.count()

    def open(self, *arguments):
        self._heard, self._process = (
            [],
            self.trial.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0),
        )
        lines = (line for line in open(self._process.stdout.fileno(), "rb", closefd=False) if line.endswith(b"}\n"))  # noqa: SIM115
        threading.Thread(target=self._heard.extend, args=[map(json.loads, lines)], daemon=True).start()

    def tell(self, **message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def ask(self, **message):
        """Returns once the agent has acknowledged it."""
        self.tell(id=(id := f"{self._process.pid}-{next(self._numbers)}"), **message)
        return awaited(lambda: next((each for each in self._heard if each.get("id") == id), None))

    def kill(self):
        kill_family(self._process.pid)
        self._process.wait()


class Luff(Channel):
    def begin(self, *flags, prompt=PROMPT):
        self.open("-p", "--input-format", "stream-json", "-o", "stream-json", *flags)
        self.ask(type="send", text=prompt)

    def steer(self, text, urgent=True):
        self.ask(type="send", text=text, when="now" if urgent else "batch")

    def resume(self, prompt):
        self.begin("-r", "latest", prompt=prompt)


class Claude(Channel):
    def begin(self, *flags, prompt=PROMPT):
        self.open("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", *flags)
        self._say(prompt)

    def steer(self, text, urgent=True):
        self._say(text, priority="now" if urgent else "next")

    def resume(self, prompt):
        self.begin("--continue", prompt=prompt)

    def _say(self, text, **more):
        message = {"role": "user", "content": text}
        self.tell(
            type="user", message=message, parent_tool_use_id=None, uuid=str(uuid4()), origin={"kind": "human"}, **more
        )


class Opencode(Channel):
    def begin(self):
        self._serve()
        self._session = self._ask("/api/session", model={"providerID": "mock", "id": "mock"})["data"]["id"]
        self.steer(PROMPT)

    def steer(self, text, urgent=True):
        self._ask(f"/api/session/{self._session}/prompt", prompt={"text": text}, delivery="steer")

    def resume(self, prompt):
        self._serve()
        self.steer(prompt)

    def _serve(self):
        self._process = self.trial.start("serve", "--hostname", "127.0.0.1", "--port", "0", stdout=subprocess.PIPE)
        addresses = (re.search(rb"http://127\.0\.0\.1:(\d+)", line) for line in self._process.stdout)
        self._port = int(next(filter(None, addresses))[1])
        expect("opencode never loaded its model", self._has_its_model)

    def _has_its_model(self):
        return any(model["id"] == "mock" for model in self._ask("/api/model")["data"])

    def _ask(self, path, **body):
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request(method, path, content, {"content-type": "application/json"})
            response = connection.getresponse()
            if response.status >= 300:
                raise TrialError(f"opencode answered {path} with {response.status}: {response.read()}")
            return json.load(response)


class Pi(Channel):
    def begin(self, *flags, prompt=PROMPT):
        self.open("--mode", "rpc", *flags)
        self.ask(type="prompt", message=prompt)

    def steer(self, text, urgent=True):
        self.ask(type="steer", message=text)

    def resume(self, prompt):
        self.begin("--continue", prompt=prompt)


class Codex(Channel):
    def begin(self):
        self._connect("thread/start", cwd=str(self.trial.work))
        self._turn = self._say("turn/start", PROMPT)["turn"]["id"]

    def steer(self, text, urgent=True):
        self._say("turn/steer", text, expectedTurnId=self._turn)

    def resume(self, prompt):
        self._connect("thread/resume", threadId=self._thread)
        self._say("turn/start", prompt)

    def _connect(self, method, **params):
        self.open("app-server")
        self.ask(method="initialize", params={"clientInfo": {"name": "benchmark", "version": "0"}})
        self.tell(method="initialized")
        self._thread = self.ask(method=method, params=params)["result"]["thread"]["id"]

    def _say(self, method, text, **more):
        return self.ask(
            method=method, params={"threadId": self._thread, "input": [{"type": "text", "text": text}], **more}
        )["result"]


CHANNELS = {"luff": Luff, "claude": Claude, "opencode": Opencode, "pi": Pi, "codex": Codex}
