import contextlib
import shutil

import pytest
from support import missing

# With no graphics card, Chromium would spend most of its time imitating one.
LIGHTLY = ["--disable-gpu", "--disable-software-rasterizer", "--force-prefers-reduced-motion"]


@pytest.fixture
async def visit(server):
    """Start a server, and open its link. A script error, or anything that the CSP blocks, fails the test."""
    from playwright.async_api import async_playwright, expect

    if not (chromium := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        missing("chromium is not installed")
    faults = []
    async with async_playwright() as playwright, contextlib.AsyncExitStack() as stack:
        browser = await playwright.chromium.launch(executable_path=chromium, args=LIGHTLY)
        await stack.enter_async_context(browser)

        async def visit(steps, *arguments, browser_options=None, script=None, **options):
            api = await server(steps, *arguments, **options)
            context = await browser.new_context(**browser_options or {"locale": "en-GB"})
            context.on("weberror", lambda error: faults.append(error.error.stack or str(error.error)))
            context.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
            if script:
                await context.add_init_script(script)
            page = await context.new_page()
            await page.goto(api.link)
            await expect(page.locator("#message")).to_be_focused()
            return api, page

        yield visit
    assert faults == []
