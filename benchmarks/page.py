"""How long the web page takes to open a session of 1,000 steps, beside a new one. It needs Chromium.

Run it with: .venv/bin/python benchmarks/page.py

A session counts as open when its last reply has been painted. Each opening is of a fork that the server has never
shown, so nothing is cached. One row loads the page at the session's address, and the other goes there within the page.
"""

import asyncio
import itertools
import re
import shutil
import statistics
import subprocess
import sys

import aiohttp
from harness import chunk, provider, tool_call
from playwright.async_api import async_playwright

STEPS, RUNS, TOKEN = 1000, 9, "the-token-of-the-benchmark"
PROSE = "The parser reads a **line** at a time, so `parse()` has to keep what is left over. I will read on. "

# It resolves with the time since `start`, in the frame after the one that has the last reply.
UNTIL_PAINTED = """
window.untilPainted = (start) => new Promise((resolve) => {
  const observer = new MutationObserver(() => {
    if (!document.querySelector("#transcript > .reply:last-of-type")?.textContent.includes("The end.")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  });
  observer.observe(document, {childList: true, subtree: true});
});
window.loaded = untilPainted(0);
"""
GO = "id => { const painted = untilPainted(performance.now()); location.hash = `session=${id}`; return painted; }"


async def make_sessions(client):
    """The ids of some forks of each."""

    async def post(path, **body):
        async with client.post(f"/api/v1/{path}", json=body) as response:
            return await response.json()

    forks = {}
    for name in ("long", "new"):
        await post("sessions", id=name)
        await post(f"sessions/{name}/messages", text="Go on")
        async with client.get(f"/api/v1/sessions/{name}/events?until_idle=true") as events:
            await events.read()
        forks[name] = [(await post(f"sessions/{name}/fork"))["id"] for _ in range(2 * RUNS)]
    return forks


async def measure(link, url, forks):
    times = {(way, name): [] for way in ("Loading the page", "From the list") for name in forks}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page(viewport={"width": 1280, "height": 800}, locale="en-GB")
        await page.add_init_script(UNTIL_PAINTED)
        await page.goto(link)
        await page.locator("#welcome").wait_for()
        for _, (way, name) in itertools.product(range(RUNS), times):
            id = forks[name].pop()
            if way == "From the list":
                await page.get_by_role("link", name="New session").first.click()
                await asyncio.sleep(0.5)
                times[way, name].append(await page.evaluate(GO, id))
            else:
                await page.goto("about:blank")
                await page.goto(f"{url}/#session={id}")
                times[way, name].append(await page.evaluate("loaded"))
            await asyncio.sleep(0.5)  # The server reads the rest of the journal, which must not slow the next run.
        await browser.close()
    print(f"| Opening | A new session, ms | {STEPS:,} steps, ms | Ratio |\n|---|---|---|---|")
    for way in dict.fromkeys(way for way, _ in times):
        new, long = (statistics.median(times[way, name]) for name in ("new", "long"))
        print(f"| {way} | {new:.0f} | {long:.0f} | {long / new:.2f} |")


async def main():
    requests = itertools.count(1)

    async def respond(write):
        if (number := next(requests)) < STEPS:
            await write(
                chunk({"content": f"{number}. {PROSE}"}) + tool_call("read_file", path="f", offset=number % 10 + 1)
            )
        else:
            await write(chunk({"content": "The end."}, "stop"))

    async with provider(respond) as (folder, environment, _):
        (folder / "work").mkdir()
        (folder / "work" / "f").write_text("a line\n" * 20)
        command = [sys.executable, "-m", "luff", "serve", "--port", "0", "--max-steps", str(STEPS)]
        server = await asyncio.create_subprocess_exec(
            *command, cwd=folder / "work", env=environment | {"LUFF_TOKEN": TOKEN}, stdout=subprocess.PIPE
        )
        try:
            async for line in server.stdout:
                if link := re.search(r"(http://\S+)/#code=\S+", line.decode()):
                    break
            options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": aiohttp.ClientTimeout()}
            async with aiohttp.ClientSession(link[1], raise_for_status=True, **options) as client:
                forks = await make_sessions(client)
            await measure(link[0], link[1], forks)
        finally:
            server.terminate()
            await server.wait()


if __name__ == "__main__":
    asyncio.run(main())
