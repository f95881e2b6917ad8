"""A scripted provider. It prints its port, and then a JSON line for each request and for each reply's end or cut.

usage: python -m peers.mock AGENT SCENARIO SIZE
"""

import itertools
import json
import re
import select
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from peers import scenes
from peers.formats import FORMATS
from peers.replies import Reply, read, run

AGENT, SCENARIO, SIZE = sys.argv[1], sys.argv[2], int(sys.argv[3])
MARKS = re.compile(f"STEER-MARK|RESUMED|word3 |{scenes.CORRECTION}".encode())
NUMBERS = itertools.count()
DONE = Reply(["ALL-DONE"])


def reply_to(number, body):
    if SCENARIO == "steps" and number < SIZE:
        return Reply([], read(AGENT, f"{number}.txt"))
    if number > 0:
        return DONE
    words = [f"word{index} " for index in range(SIZE)]
    return {
        "stream": Reply(words),
        "reply": Reply(words, seconds=SIZE / 10),
        "stale": Reply(words, run(AGENT, "echo x > stale"), seconds=SIZE / 10),
        "command": Reply([], run(AGENT, f"touch started; sleep {SIZE}; touch finished")),
        "flood": Reply([], run(AGENT, f"yes 'a line of a long log, with nothing much in it' | head -c {SIZE}000000")),
    }.get(SCENARIO, DONE)


SCRIPT = scenes.Model(AGENT, SCENARIO).reply_to if SCENARIO in scenes.SCENES else reply_to


def chunk(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    data = f"{name}data: {event if isinstance(event, str) else json.dumps(event, separators=(',', ':'))}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)


def report(**fields):
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body, arrived = self._body(), time.monotonic()
        path = self.path.partition("?")[0]
        speak = next((speak for ending, speak in FORMATS.items() if path.endswith(ending)), None)
        if speak is None:
            self.send_error(404)
        elif b'"tools"' not in body or b'"tools":[]' in body:  # It is for a title or the like.
            self._stream(speak, "aside", Reply(["ok"]))
        else:
            number = next(NUMBERS)
            has_read = f"payload-{number - 1}-".encode() in body[-100_000:]  # The tools may follow the history.
            marks = [] if SCENARIO == "steps" else sorted({mark.decode() for mark in MARKS.findall(body)})
            report(kind="request", time=arrived, marks=marks, has_read=has_read)
            ended = self._stream(speak, number, SCRIPT(number, body))
            report(kind="reply" if ended else "cut", time=ended or time.monotonic())

    def _stream(self, speak, number, reply):
        """Returns when the reply's end was written, or None if the agent hung up first."""
        began = time.monotonic()
        chunks = [*map(chunk, speak(number, reply.words, reply.call)), b"0\r\n\r\n"]
        chunks[0] = (
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + chunks[0]
        )
        paced = len(reply.words) if reply.seconds else 0
        for count, piece in enumerate(chunks[:paced], 1):
            self.wfile.write(piece)
            pause = max(began + reply.seconds * count / paced - time.monotonic(), 0)
            if select.select([self.connection], [], [], pause)[0]:
                self.close_connection = True
                return None
        rest, ended = b"".join(chunks[paced:]), time.monotonic()
        self.wfile.write(rest)
        return ended

    def _body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # Agents hang up, and are killed.
    print(server.server_port, flush=True)
    server.serve_forever()
