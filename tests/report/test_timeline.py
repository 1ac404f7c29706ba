"""The tree, its time axis and the details of a call, for a run in every state."""

import asyncio
import signal
import subprocess
import sys
import time

import pytest
from playwright.async_api import expect

from orchestrator import Call, Context, MiniAgent, Orchestrator, Policy, Price, Restart, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.report.browser import details, names, row
from tests.report.crowd import run_crowd

pytestmark = pytest.mark.service


@tool(read_only=True)
async def weather(city: str) -> str:
    await asyncio.sleep(0.05)
    return f"Drizzle in {city}"


@tool
async def send(to: str) -> None:
    await asyncio.sleep(0.05)


@skill(uses=[weather])
async def trip(ctx: Context) -> str:
    await ctx.attempt(Call("send", to="ann"))
    return await ctx.call(MiniAgent("Advise on clothes", [weather], name="adviser"))


@skill(uses=[weather, send])
async def invite(ctx: Context) -> None:
    await ctx.call(weather("Oslo"))
    await ctx.call(send("ann"))


@pytest.fixture
async def travelled(store):
    model = ScriptedModel([call_tool(weather, city="Oslo"), say("Take a coat")], price=Price(1000, 1000))
    app = Orchestrator([trip, send], model=model, store=store)
    return app, await app.run(trip(), goal="Plan a trip")


async def test_the_tree_shows_cost_refusals_and_each_calls_details(report, travelled):
    app, result = travelled
    page = await report(app)
    assert await names(page) == ["trip", "send", "adviser", "weather"]
    assert f"${result.usage.cost:.4f}" in await row(page, "adviser").inner_text()
    assert "1refused" in await page.text_content("#totals")
    assert "undeclared" in await row(page, "send").inner_text()
    assert "uses" in await details(page, "send")
    adviser = await details(page, "adviser")
    for part in "Advise on clothes", "scripted", "city: Oslo", "Drizzle in Oslo", "Take a coat":
        assert part in adviser
    assert await row(page, "adviser").locator(".request").count() == 2


async def test_keys_move_fold_search_and_filter(report, travelled):
    page = await report(travelled[0])

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)
        return (await page.text_content("#details h2")).split()[0]

    assert await press("ArrowDown", "j") == "adviser"
    await press("ArrowLeft")
    assert await names(page) == ["trip", "send", "adviser"]
    assert await press("ArrowRight", "End") == "weather"
    assert await press("Home", "/", *"DRIZZLE") == "adviser"
    assert await names(page) == ["trip", "adviser", "weather"]
    assert await press("Escape", "p") == "send"
    assert await names(page) == ["trip", "send"]
    await press("/", *"nowhere")
    assert "No call matches" in await page.inner_text("#tree")


async def test_zooming_gives_a_call_the_whole_axis(report, travelled):
    page = await report(travelled[0])
    await details(page, "weather")
    bar = row(page, "weather").locator(".bar")
    assert await bar.evaluate("bar => bar.style.width") != "100%"
    await page.keyboard.press("z")
    assert await bar.evaluate("bar => bar.style.width") == "100%"


async def test_the_theme_follows_the_system_until_it_is_switched(report, travelled):
    light, dark = [await report(travelled[0], color_scheme=scheme) for scheme in ("light", "dark")]
    colour = "getComputedStyle(document.body).backgroundColor"
    assert await light.evaluate(colour) != await dark.evaluate(colour)
    await light.keyboard.press("t")
    assert await light.evaluate(colour) == await dark.evaluate(colour)


async def test_a_wait_of_days_is_folded_and_the_approver_is_named(report, store, monkeypatch):
    app = Orchestrator([invite], policy=Policy(approve=["send"]), store=store)
    result = await app.run(invite())
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 3 * 86_400)

    async def share(page):
        return await row(page, "weather").locator(".bar").evaluate("bar => parseFloat(bar.style.width)")

    page = await report(app)
    assert "waiting for a person" in await page.inner_text("#details")
    assert await share(page) > 0.1  # drawn to scale, it would be 0.00002

    await app.approve(result.run_id, result.pending[0].id, by="maria")
    (await app.resume(result.run_id)).unwrap()
    page = await report(app)
    await expect(page.locator("#ticks")).to_contain_text("3d 0h wait")
    assert await share(page) > 0.1  # drawn to scale, it would be 0.00002
    assert await names(page) == ["invite", "weather", "send"]
    assert "resumed" in await details(page, "invite")
    decided = (await app.runs.history(result.run_id)).decisions[result.pending[0].id].time
    when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(decided))
    assert f"approved by maria at {when}" in await details(page, "send")


async def test_a_live_run_shows_what_is_still_running(report, store):
    reached = asyncio.Event()

    @tool
    async def slow() -> None:
        reached.set()
        await asyncio.Event().wait()

    @skill(uses=[slow])
    async def job(ctx: Context) -> None:
        await ctx.call(slow())

    app = Orchestrator([job], store=store)
    async with app.start(job()) as run:
        await reached.wait()
        page = await report(app)
        run.cancel()
    assert await page.locator("#tree .badge").all_text_contents() == ["running", "running"]


KILLED = """
import os, signal, sys
from orchestrator import MiniAgent, Orchestrator, tool
from orchestrator.testing import ScriptedModel, call_tool

@tool
def pay() -> None:
    os.kill(os.getpid(), signal.SIGKILL)

app = Orchestrator(model=ScriptedModel([call_tool(pay)]), store=sys.argv[1])
app.run_sync(MiniAgent("Pay", [pay], name="clerk"))
"""


async def test_a_killed_run_shows_the_replies_so_far_and_the_effect_in_doubt(report, store):
    assert subprocess.run([sys.executable, "-c", KILLED, store]).returncode == -signal.SIGKILL
    page = await report(Orchestrator(store=store))
    assert await page.locator("#tree .badge").all_text_contents() == ["interrupted", "interrupted"]
    assert "Outcome unknown" in await page.text_content("#details")
    assert "a person will be asked" in await page.inner_text("#next")
    assert (await page.inner_text("#next code")).startswith("await app.resume(")
    assert "→ pay" in await details(page, "clerk")


async def test_a_restart_is_shown_with_its_cause(report, store):
    faults = [OSError("the line dropped")]

    @skill(restart=Restart(1))
    async def flaky(ctx: Context) -> None:
        if faults:
            raise faults.pop()

    app = Orchestrator([flaky], store=store)
    (await app.run(flaky())).unwrap()
    page = await report(app)
    assert await row(page, "flaky").locator(".mark").count() == 1
    assert "the line dropped" in await details(page, "flaky")


async def test_ten_thousand_calls_make_a_small_document_in_which_each_can_be_reached(report, store):
    app, _ = await run_crowd(store, 10_000)
    page = await report(app)
    assert await page.locator("*").count() < 2_000
    assert "50 independent of 5,000" in await page.inner_text(".basis")
    assert await page.inner_text(".heading .badge") == "4,950 echoes"
    await page.keyboard.press("End")
    await expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    assert "Page 49 says so" in await page.inner_text("#details")
    await page.fill("#search", "member-4321-done")
    assert await names(page) == ["crowd", "member"]
