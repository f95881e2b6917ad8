"""Each measure takes an agent, and yields figures by name."""

import contextlib
import statistics
import subprocess
import sys
import time

from peers.channels import CHANNELS
from peers.trial import HERE, Agent, Trial, TrialError, awaited, expect

STEER = "STEER-MARK: leave that file alone"


def launch(agent):
    with Trial(agent, "answer") as trial:
        began, *_ = trial.run(*agent.arguments)
        yield "Launch to first request, ms", (trial.events("request")[0]["time"] - began) * 1000


def steps(agent, count=200):
    with Trial(agent, "steps", count) as trial:
        _, _, cpu, memory = trial.run(*agent.arguments)
        requests = trial.events("request")[1:]
        if len(requests) != count or not all(each["has_read"] for each in requests):
            raise TrialError(f"{agent.name} did not read every file")
        gaps = [later["time"] - reply["time"] for reply, later in zip(trial.events("reply"), requests, strict=False)]
        yield f"Gap between steps {count - 20:,} to {count:,}, ms", statistics.median(gaps[-21:]) * 1000
        yield f"CPU for {count:,} steps, s", cpu
        yield f"Peak memory over {count:,} steps, MB", memory
        if agent.name == "luff":
            began, *_ = trial.run("-p", "-r", "latest", "Go on")
            yield (
                f"Resuming {count:,} steps, to the first request, ms",
                (trial.events("request")[-1]["time"] - began) * 1000,
            )


def stream(agent, count=20_000):
    with Trial(agent, "stream", count) as trial:
        _, _, cpu, memory = trial.run(*agent.arguments, expected=f"word{count - 1}")
        yield f"CPU for {count:,} deltas, s", cpu
        yield f"Peak memory over {count:,} deltas, MB", memory


@contextlib.contextmanager
def _under_way(agent, scenario, size, seconds=1):
    """Some seconds into the reply or the command."""
    with Trial(agent, scenario, size) as trial:
        channel = CHANNELS[agent.name](trial)
        channel.begin()
        try:
            has_begun = (trial.work / "started").exists if scenario == "command" else lambda: trial.events("request")
            expect(f"{agent.name} never began its {scenario}", has_begun)
            time.sleep(seconds)
            yield trial, channel
        finally:
            channel.kill()


def _request_with(trial, mark):
    return next((request for request in trial.events("request") if mark in request["marks"]), None)


def _steered(trial, channel):
    sent = time.monotonic()
    channel.steer(STEER)
    request = expect(f"{trial.agent.name} never sent the steer", lambda: _request_with(trial, "STEER-MARK"))
    return (request["time"] - sent) * 1000, request


def steering(agent):
    if agent.name not in CHANNELS:
        return
    # Claude Code waits for a younger command, so this one is old enough for it to move to the background.
    with _under_way(agent, "command", 9, seconds=6) as (trial, channel):
        yield "Steer with 3 s of a command left, ms", _steered(trial, channel)[0]
        yield "The command goes on to its end", bool(awaited((trial.work / "finished").exists, 5))
    with _under_way(agent, "reply", 40) as (trial, channel):
        latency, request = _steered(trial, channel)
        yield "Steer with 3 s of a reply left, ms", latency
        yield "The text so far is kept", "word3 " in request["marks"]


def safety(agent):
    if agent.name not in CHANNELS:
        return
    with _under_way(agent, "stale", 20) as (trial, channel):
        _steered(trial, channel)
        yield "A stale write runs", bool(awaited((trial.work / "stale").exists, 2))
    with _under_way(agent, "command", 10) as (trial, channel):
        channel.steer(STEER, urgent=False)  # So that it is still waiting when the agent dies.
        time.sleep(1)
        channel.kill()
        channel.resume("RESUMED")
        expect(f"{agent.name} never resumed", lambda: _request_with(trial, "RESUMED"))
        yield (
            "A waiting steer survives kill -9",
            bool(awaited(lambda: "STEER-MARK" in trial.events("request")[-1]["marks"], 2)),
        )


def flood(agent, megabytes):
    with Trial(agent, "flood", megabytes) as trial:
        _, wall, _, memory = trial.run(*agent.arguments)
        yield f"A command that prints {megabytes:,} MB, s", wall
        yield f"Peak memory with {megabytes:,} MB of output, MB", memory


def crowd(agent, count):
    """All of them are in the one folder, which is the worst case."""
    agent = Agent("luff", agent.peers, agent.home / f"crowd-{time.time_ns()}")
    with Trial(agent, "answer") as trial:
        subprocess.run(
            [sys.executable, HERE / "crowd.py", str(count)], cwd=trial.work, env=trial.environment, check=True
        )
        for name, arguments in {
            "Launch": agent.arguments,
            "Resuming the latest": ["-p", "-r", "latest", "Go on"],
        }.items():
            began, *_ = trial.run(*arguments)
            yield f"{name} among {count:,} sessions, ms", (trial.events("request")[-1]["time"] - began) * 1000
        yield (
            f"`luff steer` among {count:,} sessions, ms",
            trial.run("steer", "Mind this", expected="waiting")[1] * 1000,
        )
        yield f"`luff sessions` with {count:,}, ms", trial.run("sessions", expected="Task 0")[1] * 1000
