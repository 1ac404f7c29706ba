"""The console in real Chromium, against a real `serve`: two owners, an approver and an operator."""

import json
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.report.browser import chromium
from tests.serving.servers import Caller, RpcError, message, serving_process

MARKUP = "<img src=x.png onerror=alert(1)></script>\"'&amp;${x}"
OWNERS = {"alice": "alice", "dave": "dave", "bob": "bob", "carol": "carol", "hostile": f"owner:{MARKUP}"}
SETTINGS = '[serve]\napprovers = ["bob"]\noperators = ["carol"]\ndrain = 0\n'
DESKTOP = {"viewport": {"width": 1280, "height": 860}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=20_000)


class Console:
    def __init__(self, url, folder, browser):
        self.url, self.folder, self.browser = url, folder, browser
        self.complaints, self.pages, self.tasks = [], [], []

    def caller(self, name):
        return Caller(self.url, f"token-{name}")

    async def start(self, owner, skill, *, goal=None, share=None, wait=True, **arguments):
        sent = message({"skill": skill, "input": arguments})
        sent["parts"] += [{"text": goal}] if goal else []
        caller = self.caller(owner)
        reply = await caller.rpc("SendMessage", message=sent, configuration={"returnImmediately": not wait})
        self.tasks.append((caller, task := reply["task"]))
        if share:
            (await caller.share(task, share)).raise_for_status()
        return task

    async def say(self, owner, text, context):
        self.tasks.append((caller := self.caller(owner), task := await caller.send(text, contextId=context)))
        return task

    async def open(self, name, address="inbox", **options):
        """Any script error, dialog, breach of the page's policy or request to elsewhere is a complaint."""
        page = await self.browser.new_page(**DESKTOP | options)
        self.pages.append(page)
        page.set_default_timeout(20_000)
        complain = self.complaints.append
        page.on("request", lambda sent: sent.url.startswith(f"{self.url}/console/") or complain(sent.url))
        page.on("console", lambda line: line.text.startswith("Failed to load") or complain(line.text))
        for event in "pageerror", "dialog":
            page.on(event, lambda complaint: complain(str(complaint)))
        await page.goto(f"{self.url}/console/#/{address}")
        if name:
            await page.get_by_label("Access token").fill(f"token-{name}")
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("dialog")).to_be_hidden()
        return page

    async def close(self):
        for page in self.pages:
            await page.close()
        for caller, task in self.tasks:
            with suppress(RpcError):  # it has ended already
                await caller.rpc("CancelTask", id=task["id"])


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    file = Path(shutil.copy(Path(__file__).with_name("shop.py"), folder))
    (folder / "orchestrator.toml").write_text(SETTINGS)
    tokens = json.dumps({f"token-{name}": owner for name, owner in OWNERS.items()})
    with serving_process(file, str(folder / "runs.db"), env={"ORCHESTRATOR_TOKENS": tokens}) as served:
        yield served.url, folder


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def console(shop, browser):
    yield (console := Console(*shop, browser))
    await console.close()
    assert console.complaints == []


def unique():
    return uuid.uuid4().hex[:12]


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def tab_to(page, target):
    """Gets there with the Tab key alone, and checks that the focus shows."""
    await target.wait_for()
    for _ in range(40):
        if await target.evaluate("node => node === document.activeElement"):
            return await expect(target).to_have_css("outline-style", "solid")
        await page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


_FAULTS = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => linear(c / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const faults = document.documentElement.scrollWidth > screen.width ? ["it scrolls sideways"] : [];
  for (const node of document.body.querySelectorAll("*")) {
    if (!node.checkVisibility({ visibilityProperty: true }) || node.disabled) continue;
    if (node.matches("input, select, textarea") && !node.labels.length && !node.ariaLabel)
      faults.push(`no label: ${node.outerHTML}`);
    if (![...node.childNodes].some((child) => child.data?.trim())) continue;
    const behind = [];
    for (let at = node; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor);
    const ratio = luminance([...behind, getComputedStyle(node).color]) / luminance(behind);
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`low contrast: ${node.textContent}`);
  }
  return faults;
}"""


async def faults(page):
    """What is too wide, has no label, or has a contrast under 4.5:1, in either theme."""
    found = []
    for theme in "dark", "light":
        await page.emulate_media(color_scheme=theme)
        found += [f"{theme}: {fault}" for fault in await page.evaluate(_FAULTS)]
    return found
