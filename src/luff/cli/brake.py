"""What `luff pause`, `resume`, `forbid`, `standing` and `lift` do. A pause loads no tools, since it must be quick."""

import sys

from luff.caller import only_for_the_user
from luff.cli.choosing import choose_session
from luff.cli.output import say, table, write, write_json
from luff.core.text import one_line
from luff.store import Store


async def pause(store: Store, session: str | None) -> None:
    only_for_the_user("pauses a session")
    mailbox = await choose_session(store, session)
    await mailbox.pause()
    if (await mailbox.summary()).brake.is_paused:
        say(f"Paused. Go on with: luff resume --session {mailbox.id}")
    else:
        say(f"Nothing to pause: session {mailbox.id} is idle.")


async def resume(store: Store, session: str | None) -> None:
    from luff.sessions.recovery import recover_files

    only_for_the_user("resumes a session")
    mailbox = await choose_session(store, session)
    await recover_files(mailbox)
    resumed = await mailbox.resume()
    if (await mailbox.summary()).busy and not await store.presence(mailbox.id):
        say(f"Nothing is running this session. Continue it with: luff -p -r {mailbox.id}")
    else:
        say("Going on." if resumed else f"Nothing to resume: session {mailbox.id} is not paused or stopped.")


async def forbid(store: Store, session: str | None, rule: str) -> None:
    from luff.sessions import standing

    only_for_the_user("gives standing orders")
    order = await standing.forbid(await choose_session(store, session), rule, own_tools=[])
    say(f"Forbidden in this session: {order.text}. Take it back with: luff lift {order.id}")


async def list_standing(store: Store, session: str | None, output_format: str, save: str | None) -> None:
    from luff.sessions import standing

    mailbox = await choose_session(store, session)
    if save is not None:
        only_for_the_user("saves standing orders")
        return say(f"Saved in {await standing.save(mailbox, save)}.")
    orders = await standing.listed(mailbox)
    if output_format == "json":
        write_json(orders)
    elif orders:
        write(sys.stdout, table([["ID", "KIND", "TEXT"], *([it.id, it.kind, one_line(it.text, 200)] for it in orders)]))
    else:
        say("This session has no standing orders.")
    return None


async def lift(store: Store, session: str | None, id: str) -> None:
    from luff.sessions import standing

    only_for_the_user("lifts standing orders")
    await standing.lift(await choose_session(store, session), id)
    say("Lifted.")
