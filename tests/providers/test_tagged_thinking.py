"""Thinking that a server leaves in a reply's text."""

import pytest
from support import APIS

from luff.core.events import TextDelta, ThinkingDelta
from luff.providers.base import Draft
from luff.testing import call


@pytest.mark.parametrize(
    ("text", "thinking", "answer"),
    [
        ("\n<think>a < b</think>\n\nFour.", "a < b", "Four."),
        ("<thinking>a</think></thinking><think>b</think>c", "a</think>b", "c"),
        ("<think>never closed </thi", "never closed </thi", ""),
        ("Use <think>a</think>.", "", "Use <think>a</think>."),
        ("  <thin>", "", "  <thin>"),
        ("<thi", "", "<thi"),
    ],
)
def test_it_is_parted_from_the_answer_wherever_the_stream_is_split(text, thinking, answer):
    for size in range(1, len(text) + 1):
        draft = Draft()
        for start in range(0, len(text), size):
            draft.say(text[start : start + size])
        draft.finish = "stop"
        assert draft.text == answer
        news = draft.take_news()
        streamed = ["".join(each.text for each in news if type(each) is kind) for kind in (ThinkingDelta, TextDelta)]
        assert streamed == [thinking, answer]


@pytest.mark.parametrize("api", APIS)
async def test_it_is_not_the_answer_in_any_format(start, serve, api):
    provider = serve(["<think>Only this.</think>", ["<thi", "nk>Hm.</th", "ink>\n", "Four."]], api=api)
    rig = await start(None, settings=provider.settings)
    assert (await rig.session.run("go")).answer == "Four." and not provider.rejections


async def test_it_goes_back_to_its_model_beside_a_call(start):
    rig = await start([["<think>Look.</think>", call("look", name="a")], "done"])
    await rig.session.run("go")
    assert rig.requests[1]["messages"][-2]["content"] == "<think>Look.</think>"
