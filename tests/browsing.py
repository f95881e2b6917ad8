"""What the tests of the web page do in Chromium."""

from playwright.async_api import expect

expect.set_options(timeout=20_000)

PHONE = {"locale": "en-GB", "viewport": {"width": 360, "height": 640}, "has_touch": True}


async def send(page, text, key="Enter"):
    await page.locator("#message").fill(text)
    await page.keyboard.press(key)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def shows(page, text, where="#transcript"):
    await expect(page.locator(where)).to_contain_text(text)


async def from_menu(page, name):
    await button(page, "More actions").click()
    await button(page.locator("#actions"), name).click()


async def another_tab(page, url=None):
    tab = await page.context.new_page()
    await tab.goto(url or page.url)
    await expect(tab.locator("#message")).to_be_focused()
    return tab


def address_of(api, session):
    """`session` is its path in the API."""
    return f"{api.url}/#session={session.removeprefix('sessions/')}"


def session_of(page):
    return f"sessions/{page.url.partition('#session=')[2]}"
