"""A report in real Chromium, opened from a file with the network off."""

import re
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tests.services.process import require


@asynccontextmanager
async def chromium():
    program = require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        try:
            yield browser
        finally:
            await browser.close()


async def visit(browser, path, complaints, **options):
    """Any request, script error, dialog or breach of the page's policy is added to `complaints`."""
    page = await browser.new_page(offline=True, **{"viewport": {"width": 1360, "height": 900}} | options)
    page.set_default_timeout(20_000)
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
    for event in "pageerror", "console", "dialog":
        page.on(event, lambda complaint: complaints.append(str(complaint)))
    await page.goto(path.as_uri())
    return page


def row(page, name):
    return page.get_by_role("treeitem").filter(has=page.locator(f"b:text-is('{name}')"))


async def details(page, name):
    await row(page, name).last.locator("b").click()
    return await page.text_content("#details")


async def names(page):
    return await page.locator("[role=treeitem] b").all_text_contents()


async def stands(page):
    return await page.locator(".stand .badge").all_text_contents()


async def selected(page):
    """The id of the call whose details are shown."""
    return re.search(r"Call ([\d.]+) ", await page.text_content("#details"))[1]


async def found(page, words):
    await page.fill("#search", words)
    return await page.inner_text("#found"), await selected(page)
