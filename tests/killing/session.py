"""One session: it is killed at its work, and then while changes are being taken back."""

import contextlib

from killing.restoring import KINDS, Restorations
from killing.scene import Scene
from killing.working import AIMS, Work

KILLS = 10


async def survives(luff, choose, aims, restorations):
    """Raises if a promise is broken. Returns where the kills fell, and how many messages and commands there were."""
    async with contextlib.aclosing(Scene(luff, choose)) as scene:
        work = Work(scene)
        await scene.create_session()
        for aim in aims:
            await work.kill(aim)
        await work.finish()

        taking_back = Restorations(scene)
        await taking_back.prepare()
        for options in restorations:
            await taking_back.kill(**options)
        await taking_back.finish()
    return scene.counts


def random_plan(choose):
    """The `aims` and the `restorations` of ten kills."""
    restorations = [
        {"kind": kind, "from_the_shell": choose.random() < 0.3, "again": choose.random() < 0.25}
        for kind in choose.sample(KINDS, len(KINDS))
    ]
    left = KILLS - sum(1 + options["again"] for options in restorations)
    return choose.sample([*AIMS, "snapshot", "pause", "work"], left), restorations
