"""Kills in the middle of an undo, a rewind or a redo, and in the middle of the recovery from such a kill.

The model's commands change many files in each step, and the project is read before each. So it is known what the
files must be afterwards: as they were before the attempt if the journal does not have it, and else as it wanted them.
"""

import asyncio
import itertools

import msgspec
from projects import run
from support import everything

from killing.scene import FILES, soon

KINDS = ["undo", "rewind", "redo"]
STEPS = 3
ATTEMPTS = 300
_USERS_FILE, _USERS_LINE = FILES[0], b"The user's own line.\n"


def _command(step):
    """It changes, deletes and makes files, and makes a folder, a link and a program."""
    changed = " ".join(FILES[:-STEPS])
    return (
        f"for file in {changed}; do echo step {step} >> $file; done; rm {FILES[-step]}; chmod +x {FILES[step]}; "
        f"mkdir -p new{step}/deep; echo new > new{step}/deep/file; ln -s {FILES[step]} link{step}"
    )


def _with_the_users_edit(files):
    mode, content = files[_USERS_FILE]
    return files | {_USERS_FILE: (mode, _USERS_LINE + content)}


class Restorations:
    def __init__(self, scene):
        self._scene, self._choose = scene, scene.choose
        self._before_step = []  # the files, and last as they were after all steps
        self._provider = scene.luff.script(itertools.repeat(self._reply))
        self._numbers = itertools.count()
        self._restorations = 0  # those that are on record
        self._message = None  # of the latest attempt
        self._given_back = []
        self._runner, self._earlier_lines = None, []

    async def prepare(self):
        await self._new_runner()
        self._runner.send(type="send", text="Change the files.")
        await self._runner.until(lambda: self._runner.printed("turn.ended"))
        self._turn = self._runner.printed("turn.ended")[0]["turn"]
        edited = self._scene.project / _USERS_FILE
        edited.write_bytes(_USERS_LINE + edited.read_bytes())
        self._before_step = [_with_the_users_edit(files) for files in self._before_step]
        self._files = self._all_done = self._before_step[STEPS]

    async def kill(self, kind, *, from_the_shell=False, again=False):
        """With `again`, the process that recovers is killed too."""
        scene, latest = self._scene, 0.03
        for _ in range(ATTEMPTS):
            if (kind == "redo") == (self._files == self._all_done):
                await self._do_whole(self._choose.choice(["undo", "rewind"]) if kind == "redo" else "redo")
            victim, wanted = await self._begin(kind, from_the_shell=from_the_shell)
            if await self._freeze_while_marked(victim, self._choose.uniform(0, latest)):
                break
            await (victim.finish() if from_the_shell else victim.caught_up())
            await self._arrive_at(wanted, f"after a whole {kind}")
            latest /= 2
        else:
            raise AssertionError(f"no {kind} could be caught")
        await scene.kill(victim)
        is_recorded = sum(event.type == "files.restored" for event in scene.journal()) > self._restorations
        found = {
            "in a restore": True,
            f"in a restore, of kind {kind}": True,
            "in a restore, with the files half done": scene.files() not in (self._files, wanted),
            "in a restore, once it was on record": is_recorded,
        }
        scene.counts.update(where for where, is_so in found.items() if is_so)
        if again:
            await self._kill_the_recovery()
        await self._new_runner()
        assert not self._is_marked()
        await self._arrive_at(wanted if is_recorded else self._files, f"after a killed {kind}")

    async def finish(self):
        """Whatever was killed, all can still be brought back, taken back and brought back again."""
        if self._files != self._all_done:
            await self._do_whole("redo")
        await self._do_whole("undo", step=1)
        await self._do_whole("redo")
        await self._runner.finish()
        await self._scene.check_after_an_end()
        assert self._provider.rejections == []
        assert not [message for message in self._given_back if message in str(self._provider.requests)]
        self._scene.counts["messages_given_back"] += len(self._given_back)

    def _reply(self, request):
        if (step := len(self._before_step) + 1) <= STEPS + 1:
            self._before_step.append(self._scene.files())
        return run(_command(step)) if step <= STEPS else "Done."

    async def _begin(self, kind, *, from_the_shell=False, step=None):
        """Returns the process that does it, and what the files are to become."""
        step = step or self._choose.randint(1, STEPS)
        fields = {} if kind == "redo" else {"turn": self._turn, "step": step}
        self._message = None
        if kind == "rewind" and self._choose.random() < 0.5:
            self._message = f"<<r{next(self._numbers)}>>"
        wanted = self._all_done if kind == "redo" else self._before_step[step - 1]
        if from_the_shell:
            if self._runner:
                await self._runner.finish()
            self._runner = None
            flags = [f"--{name}={value}" for name, value in fields.items()]
            return await self._scene.command(kind, *flags, *filter(None, [self._message])), wanted
        if not self._runner:
            await self._new_runner()
        self._runner.send(type=kind, **fields, **({"text": self._message} if self._message else {}))
        return self._runner, wanted

    async def _do_whole(self, kind, step=None):
        runner, wanted = await self._begin(kind, step=step)
        await runner.caught_up()
        await self._arrive_at(wanted, f"after a whole {kind}")

    async def _arrive_at(self, files, when):
        """A rewind's message reaches the model once or, if the rewind was not finished, is given back to the user."""
        self._scene.assert_files_are(files, when)
        is_done, self._files = files != self._files, files
        self._restorations += is_done
        if not (message := self._message):
            return
        if not self._runner:
            await self._new_runner()
        if is_done:
            await self._runner.until(lambda: self._has_answered(message))
            assert everything(self._provider.requests[-1]).count(message) == 1
            self._scene.counts["messages"] += 1
        else:
            self._runner.send(type="resume")
            await self._runner.until(lambda: any(message in it["text"] for it in self._runner.printed("notice")))
            self._given_back.append(message)

    async def _new_runner(self):
        self._earlier_lines = msgspec.to_builtins(self._scene.journal())
        self._runner = await self._scene.ready_runner()

    def _has_answered(self, message):
        lines = [*self._earlier_lines, *self._runner.lines]
        since = itertools.dropwhile(lambda it: it["type"] != "message.delivered" or it["text"] != message, lines)
        return any(line["type"] == "turn.ended" for line in since)

    async def _freeze_while_marked(self, victim, delay):
        """The marker is on disk from before the first file is written until the journal has the restoration."""
        printed = len(victim.printed("files.restored"))
        await soon(
            lambda: self._is_marked() or victim.has_ended or len(victim.printed("files.restored")) > printed, 0.0005
        )
        await asyncio.sleep(delay)
        if await victim.freeze() and self._is_marked():
            return True
        victim.thaw()
        return False

    async def _kill_the_recovery(self):
        scene = self._scene
        left, stamps = scene.files(), self._stamps()
        victim = await scene.runner()
        await victim.until(lambda: self._stamps() != stamps or victim.is_ready, 0.0005)
        assert await victim.freeze()
        await scene.kill(victim)
        if self._is_marked() and scene.files() != left:
            scene.counts["in the recovery from a killed restore"] += 1

    def _stamps(self):
        """Each changes when a file in that folder is replaced."""
        return [(self._scene.project / name).parent.stat().st_mtime_ns for name in FILES[:4]]

    def _is_marked(self):
        return any(self._scene.luff.home.glob("*/restoring/*.json"))
