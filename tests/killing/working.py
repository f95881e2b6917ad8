"""Kills of a runner whose model runs one command after another, while a user steers it and pauses it."""

import asyncio
import contextlib
import itertools
import re

import psutil
from projects import run
from simulation.promises import brakes
from support import assert_each_extends_the_last, everything

from killing.scene import PATIENCE_SECONDS

AIMS = ["launch", "work", "snapshot", "index", "pause"]
MOST_UNCONFIRMED = 3
_STARTS = ("tool.started", "step.started", "compaction.started", "turn.started")


class Work:
    def __init__(self, scene):
        self._scene, self._choose = scene, scene.choose
        self._numbers, self._is_over = itertools.count(), False
        self._sent, self._unconfirmed = [], {}
        self._ran_at_pause = None  # the commands that had run, if the last runner died in a pause
        self._old_locks = set()  # those that killed gits have left
        self._log = scene.project.parent / "ran"
        self._log.touch()
        self._lingering = scene.project.parent / "linger"  # While it is there, commands go on for long.
        self._provider = scene.luff.script(itertools.repeat(self._reply))

    async def kill(self, aim):
        scene = self._scene
        victim = await (scene.runner() if aim == "launch" else self._runner_that_goes_on())
        steering = asyncio.create_task(self._steer(victim))
        try:
            await getattr(self, f"_freeze_in_{aim}")(victim)
        finally:
            steering.cancel()
        family = victim.family()
        gits = [child for child, name, _ in family if name == "git"]
        for git in gits if aim == "index" else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                git.kill()
        await scene.kill(victim)
        self._lingering.unlink(missing_ok=True)

        for receipt in victim.printed("message.accepted"):
            self._unconfirmed.pop(receipt["id"], None)
        is_paused = self._is_paused()
        if is_paused and self._ran_at_pause is None:
            self._ran_at_pause = self._ran()
        found = {
            "in a launch": not victim.is_ready,
            # Once a runner is ready, it starts git only to scan.
            "in a snapshot": victim.is_ready and gits,
            "in a snapshot, leaving git's lock": victim.is_ready and gits and self._new_locks(),
            "in a pause": victim.is_ready and is_paused,
            "in a pause, with a command suspended": is_paused and psutil.STATUS_STOPPED in [it[2] for it in family],
        }
        scene.counts.update(where for where, is_so in found.items() if is_so)
        self._old_locks |= self._new_locks()

    async def finish(self):
        """Let it end in peace, and check all that has happened."""
        victim = await self._runner_that_goes_on()
        self._is_over = True
        await self._steer(victim)
        victim.send(type="send", id="last", text="That is all.", when="later")
        victim.send(type="resume")
        await victim.finish()
        await self._scene.check_after_an_end()

        journal, ran, requests = self._scene.journal(), self._ran(), self._provider.requests
        assert sorted(re.findall(r"<<(m\d+)>>", everything(requests[-1]))) == sorted(self._sent)
        assert len(ran) == len(set(ran)), "a command ran twice"
        assert self._provider.rejections == []
        assert_each_extends_the_last(requests)
        assert not [event for event, _, is_paused in brakes(journal) if is_paused and event.type in _STARTS]
        self._check_snapshots(journal)
        lost = [event for event in journal if event.type == "tool.finished" and event.lost]
        self._scene.counts.update(messages=len(self._sent), commands=len(ran), outcomes_unknown=len(lost))

    def _check_snapshots(self, journal):
        """No kill has kept a later scan from working: each command that ran to its end has its file on record."""
        assert not [event.text for event in journal if event.type == "notice" and "undone" in event.text]
        recorded = {change.path for event in journal if event.type == "files.changed" for change in event.changes}
        for event in journal:
            if event.type == "tool.finished" and event.exit_code == 0:
                assert re.search(r"made\d+", event.arguments["command"])[0] in recorded, event

    def _reply(self, request):
        number, seconds = next(self._numbers), self._choose.choice([0, 0.05, 0.2])
        command = f"echo {number} >> {self._log}; echo {number} > made{number}; sleep {seconds}"
        command += f"; if [ -e {self._lingering} ]; then sleep 100; fi"
        return "done" if self._is_over else ["word " * 50, run(command)]

    def _ran(self):
        return self._log.read_text().split()

    def _is_paused(self):
        journal = self._scene.journal()
        return list(brakes([*journal, journal[-1]]))[-1][2]

    def _new_locks(self):
        return set(self._scene.luff.home.glob("*/snapshots/*/views/*/index-*.lock")) - self._old_locks

    async def _runner_that_goes_on(self):
        """If the last one died in a pause, this one must find the pause, and keep it through a message."""
        victim = await self._scene.ready_runner()
        if self._ran_at_pause is not None:
            self._send_new(victim)
            await victim.caught_up()
            assert self._ran() == self._ran_at_pause, "a command ran during a pause"
            victim.send(type="resume")
            await victim.until(lambda: victim.printed("session.resumed"))
            assert victim.printed("session.resumed")[0].get("from_pause"), "the pause has not survived"
            self._ran_at_pause = None
        return victim

    async def _steer(self, victim):
        """As a client should: what got no receipt is sent again under its id."""
        for message in self._unconfirmed.values():
            victim.send(**message)
        while not self._is_over:
            if len(self._unconfirmed) - len(victim.printed("message.accepted")) < MOST_UNCONFIRMED:
                self._send_new(victim)
            # Each steer holds a call, so they thin out, or a slow machine would never run one.
            await asyncio.sleep(self._choose.uniform(0.05, 0.3) * (1 + len(victim.printed("message.accepted"))))

    def _send_new(self, victim):
        self._sent.append(id := f"m{len(self._sent)}")
        when = self._choose.choice(["now", "next", "batch"])
        self._unconfirmed[id] = {"type": "send", "id": id, "text": f"<<{id}>>", "when": when}
        victim.send(**self._unconfirmed[id])

    async def _freeze_in_launch(self, victim):
        await asyncio.sleep(self._choose.uniform(0.5, 1.1) * self._scene.launch_seconds)
        assert await victim.freeze()

    async def _freeze_in_work(self, victim):
        await victim.until(lambda: victim.printed("step.started"))
        await asyncio.sleep(self._choose.uniform(0, 0.8))
        assert await victim.freeze()

    async def _freeze_in_snapshot(self, victim):
        """In the first scan, which reads every file, or in one that is before or after a later command."""
        commands = self._choose.randrange(3)
        await victim.until(lambda: len(victim.printed("tool.started")) >= commands)
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                await asyncio.sleep(self._choose.uniform(0, 0.02))
                assert await victim.freeze()
                if any(name == "git" for _, name, _ in victim.family()):
                    return
                victim.thaw()

    async def _freeze_in_index(self, victim):
        """While git writes its index, if that can be caught. Git is then killed too."""
        await victim.until(lambda: self._new_locks() or len(victim.printed("tool.finished")) > 2, 0.001)
        assert await victim.freeze()

    async def _freeze_in_pause(self, victim):
        """At any moment of a step or, more often, while a command is running."""
        ran, stops_a_command = self._ran(), self._choose.random() < 0.6
        if stops_a_command:
            self._lingering.touch()
            await victim.until(lambda: self._ran() != ran)
        else:
            await victim.until(lambda: victim.printed("step.started"))
            await asyncio.sleep(self._choose.uniform(0, 0.3))
        while not victim.printed("session.paused"):  # Between two turns there is nothing to pause.
            victim.send(type="pause")
            await victim.caught_up()
        await asyncio.sleep(self._choose.uniform(0, 0.3))
        assert await victim.freeze()
