"""A report that is mounted in another page, and fed while its run goes on."""

import json

import pytest

from orchestrator import Context, MiniAgent, Orchestrator, skill, tool
from orchestrator.report import ReportFeed, report_script
from orchestrator.testing import ScriptedModel, say
from tests.report.browser import chromium, names, row, selected


@tool(read_only=True, source="page:{number}")
async def look(number: int) -> str:
    return "\n".join(f"Line {line} of page {number}" for line in range(100))


@skill(uses=[look])
async def part(ctx: Context, size: int) -> None:
    await ctx.gather(map(look, range(size)))


@skill(uses=[look])
async def late(ctx: Context) -> None:
    await ctx.call(MiniAgent("Begin"))
    await ctx.ask_user("Go on?")
    ctx.claim("It is so", cites=await ctx.attempt(look(999)))
    await ctx.call(MiniAgent("End"))


@skill(uses=[part.with_tools, late.with_tools])
async def main(ctx: Context) -> None:
    await ctx.gather([late(), part(2), part(80)])


@pytest.fixture
async def following(store):
    """The feed of a run that waits, and a function that carries the run to its end."""
    app = Orchestrator([main], model=ScriptedModel(lambda request: say(f"{request.goal}!")), store=store)
    held = await app.run(main(), run_id="r")
    feed = ReportFeed(await app.runs.history("r"))

    async def finish():
        await app.answer("r", held.pending[0].id, "yes")
        (await app.resume("r")).unwrap()
        await app.runs.catch_up(feed.history)

    return feed, finish


async def test_each_viewer_gets_only_what_changed_since_its_own_cursor(following):
    feed, finish = following
    first = feed.since(None)
    idle = feed.since(first["cursor"])
    assert (idle["calls"], idle["messages"], idle["cursor"]) == ([], [], first["cursor"])
    assert not first["over"] and "statements" not in idle

    await finish()
    news = feed.since(first["cursor"])
    assert [call["id"] for call in news["calls"]] == ["0", "0.0", "0.0.1", "0.0.2", "0.0.3"]
    assert "End!" in json.dumps(news) and "Begin!" not in json.dumps(news)
    assert news["over"] and feed.since(first["cursor"]) == news

    def by_id(*answers):
        return {call["id"]: call for answer in answers for call in answer["calls"]}

    fresh = ReportFeed(feed.history).since(first["cursor"])  # as after a restart of the server
    assert by_id(first, news) == by_id(fresh) == by_id(feed.since("junk"))
    assert first["messages"] + news["messages"] == fresh["messages"]
    assert news["statements"] == fresh["statements"] != []


POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; require-trusted-types-for 'script'"
HOST = """import { mountReport } from "./report.js";
const onAddress = (query) => (window.address = query);
window.report = mountReport(document.querySelector("div"), { onAddress });
"""


@pytest.mark.service
async def test_an_update_under_a_strict_policy_keeps_the_readers_place(following):
    feed, finish = following
    files = {
        "": ("text/html", '<button>Ours</button><div></div><script type="module" src="host.js"></script>'),
        "host.js": ("text/javascript", HOST),
        "report.js": ("text/javascript", report_script()),
    }

    async def serve(route):
        kind, body = files[route.request.url.rpartition("/")[2]]
        await route.fulfill(body=body, content_type=kind, headers={"Content-Security-Policy": POLICY})

    async def update():
        await page.evaluate("data => report.update(data)", feed.since(await page.evaluate("report.cursor")))

    async def place():
        tree, call = [await page.locator(each).bounding_box() for each in ("#tree", "[id='call-0.2.30']")]
        scrolled = await page.locator("#details pre").last.evaluate("box => box.scrollTop")
        return call["y"] - tree["y"], scrolled, await selected(page), await page.input_value("#search")

    complaints = []
    async with chromium() as browser:
        page = await browser.new_page(offline=True)
        for event in "pageerror", "console":
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        await page.route("**", serve)
        await page.goto("http://localhost/")
        await update()
        await row(page, "part").first.locator(".twist").click()
        await page.fill("#search", "page")
        await page.evaluate("report.go('call=0.2.35&q=page')")
        await page.locator("#details pre").last.evaluate("box => box.scrollTop = 200")
        before = await place()
        assert before[1:] == (200, "0.2.35", "page")

        await finish()
        await update()
        assert await place() == before
        assert await page.inner_text("h1 .badge") == "ok"
        assert "83 of" in await page.inner_text("#found")
        await page.keyboard.type(" 999")
        assert await names(page) == ["main", "late", "look"]
        assert await page.evaluate("address") == "view=timeline&call=0.0.2&q=page+999"
        await page.keyboard.press("Escape")
        assert await row(page, "part").first.get_attribute("aria-expanded") == "false"

        await page.get_by_role("button", name="Ours").press("j")
        assert await selected(page) == "0.0.2"
        await page.evaluate("report.destroy()")
        assert await page.get_by_role("tree").count() == 0
    assert complaints == []
