"""Input that is piped to a headless run, however slowly it comes."""

import subprocess

from support import everything, last, said

from luff.testing import Gate


async def test_input_that_has_begun_is_read_to_its_end(luff):
    provider = luff.script(["done"])
    running = await luff.start("-p", "Did they pass?", stdin=subprocess.PIPE)
    running.process.stdin.write(b"a PASSED\n")
    assert b"Waiting for the end" in await running.process.stderr.readline()
    assert (await running.done(b"b FAILED\n")).code == 0
    assert said(provider.requests[0]) == ["Did they pass?\n\n<stdin>\na PASSED\nb FAILED\n</stdin>"]


async def test_of_a_pipe_that_stays_silent_both_the_model_and_the_user_are_told(luff):
    provider = luff.script(["done"])
    running = await luff.start("-p", "Did they pass?", stdin=subprocess.PIPE)
    await running.process.wait()
    done = await running.done(b"")
    assert "nothing has come" in last(provider.requests[0]) and "the model worked without it" in done.err
    assert (await luff("sessions", "-o", "json")).json[0]["title"] == "Did they pass?"


async def test_what_begins_while_the_model_works_is_answered_though_it_ends_after_the_turn(luff):
    provider = luff.script([[gate := Gate(), "I have no log."], "One failed."])
    running = await luff.start("-p", "Did they pass?", "-o", "stream-json", stdin=subprocess.PIPE)
    await gate.reached()
    running.process.stdin.write(b"1 FAI")
    await running.process.stdin.drain()
    gate.open()
    await running.until("turn.ended")
    done = await running.done(b"LED\n")
    assert (done.code, done.events[-1]["answer"]) == (0, "One failed.")
    assert everything(provider.requests[1]).count("<stdin>\n1 FAILED\n</stdin>") == 1


async def test_late_input_that_is_too_large_fails_the_run(luff):
    luff.script([[gate := Gate(), "I have no log."]])
    running = await luff.start("-p", "Did they pass?", stdin=subprocess.PIPE)
    await gate.reached()
    running.process.stdin.write(b"x" * (1024 * 1024 + 1))
    await running.process.stdin.drain()
    gate.open()
    done = await running.done(b"")
    assert done.code == 2 and "did not reach the model" in done.err


async def test_input_in_another_encoding_arrives_as_its_text_and_the_user_is_told(luff):
    provider = luff.script(["done"])
    done = await luff("-p", "Why?", input="编译失败 找不到指定的文件\r\n".encode("gbk"))
    assert said(provider.requests[0]) == ["Why?\n\n<stdin>\n编译失败 找不到指定的文件\n</stdin>"]
    assert "was read as gb18030" in done.err
