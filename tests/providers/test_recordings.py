"""Real providers' responses, read from a folder beside the repository. They are other people's data."""

import json
import os
import random
from pathlib import Path

import pytest
from support import ROOT

from luff.core.conversation import Context
from luff.providers import http, pool
from luff.providers.base import Draft, ModelFailure
from luff.providers.formats import wire_for
from luff.providers.target import Target

FOLDER = Path(os.environ.get("WIRE_RECORDINGS", ROOT.parent / "shared" / "wire"))
INDEX = json.loads((FOLDER / "index.json").read_text("utf-8")) if FOLDER.exists() else []

pytestmark = pytest.mark.skipif(not INDEX, reason=f"there are no recordings in {FOLDER}")


class Response(pool.Response):
    """A recorded response, with its body in chosen pieces."""

    def __init__(self, entry, pieces):
        self.status, self.content_type = entry["status"], entry["content_type"].partition(";")[0]
        self.headers = {name.lower(): value for name, value in (entry.get("retry_headers") or {}).items()}
        self._pieces = iter(pieces)
        self.pause_reading = self.resume_reading = lambda: None

    async def read(self):
        return next(self._pieces, b"")


def splits(body):
    chance = random.Random(0)
    yield [body]
    yield [body[i : i + 1] for i in range(len(body))]
    for _ in range(10):
        cuts = [0, *sorted(chance.sample(range(1, len(body)), min(20, len(body) - 1))), len(body)]
        yield [body[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


def blobs(value):
    if isinstance(value, dict):
        own = sum(bool(value.get(key)) for key in ("signature", "thoughtSignature", "encrypted_content", "data"))
        return own + blobs(list(value.values()))
    return sum(map(blobs, value)) if isinstance(value, list) else 0


async def read(entry, pieces):
    target, draft = Target("recorded", "model", entry["api"].removesuffix("-messages"), ""), Draft()
    await http._read(
        Response(entry, pieces),
        wire_for(target)(target, Context(""), None).reader(target, draft),
        lambda text: text,
    )
    return draft


def recordings(fails):
    chosen = [entry for entry in INDEX if (entry["expected"].get("error_kind") not in (None, "output_limit")) == fails]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry["file"])


@recordings(fails=False)
async def test_a_reply_reads_the_same_wherever_it_is_split(entry):
    expected = entry["expected"]
    for pieces in splits((FOLDER / entry["file"]).read_bytes()):
        draft = await read(entry, pieces)
        if expected.get("error_kind") == "output_limit":
            assert draft.finish == "length"
            continue
        thinking = "".join(event.text for event in draft.take_news() if event.type == "thinking.delta")
        assert (draft.text, thinking.replace("\n\n", "")) == (
            expected["text"],
            expected["reasoning_text"].replace("\n\n", ""),
        )
        calls = [
            {"id": call.id or None, "name": call.name, "arguments": json.loads(call.arguments or "{}")}
            for call in draft.calls
        ]
        assert calls == expected["tool_calls"]
        assert draft.finish == ("length" if expected["finish"] == "MAX_TOKENS" else "stop")
        assert {name: getattr(draft.usage, f"{name}_tokens") for name in expected["usage"]} == expected["usage"]
        assert blobs(draft.opaque and draft.opaque.fields) == expected["opaque_blobs"]


@recordings(fails=True)
async def test_an_error_gets_its_kind_wherever_it_is_split(entry):
    expected = entry["expected"]
    for pieces in splits((FOLDER / entry["file"]).read_bytes()):
        with pytest.raises(ModelFailure) as raised:
            await read(entry, pieces)
        failure = raised.value
        if expected["error_kind"] == "malformed_tool_call":
            assert (failure.kind, failure.scope) == ("unknown", "reply")
        else:
            assert failure.kind == expected["error_kind"]
        assert failure.retry_after == (1 if entry.get("retry_headers") else expected.get("retry_after_s"))
        assert failure.refused == ("signature" if "orphan_reasoning" in entry["file"] else None)
