"""The evidence graph says what the runtime counted."""

import pytest

from orchestrator import Context, Kind, Orchestrator, skill, tool
from orchestrator.report.evidence import MAX_STATEMENTS
from orchestrator.testing import ScriptedModel, say, verdict
from tests.report.browser import row, stands

pytestmark = pytest.mark.service

STATEMENT = "The battery lasts 20 hours"
RELEASE = "It lasts 20 hours. " * 20
PAGES = {"press": RELEASE, "blog": RELEASE, "lab": "20 hours", "shop": "20 hours!", "owner": "9 hours"}


@tool(read_only=True, source="page:{name}")
async def read(name: str) -> str:
    return PAGES[name]


@skill(uses=[read])
async def analyst(ctx: Context, name: str) -> None:
    page = await ctx.attempt(read(name))
    ctx.claim(STATEMENT, cites=page, supports="20" in page.unwrap())


@skill(uses=[analyst.with_tools])
async def panel(ctx: Context, pages: list[str]) -> None:
    await ctx.gather(map(analyst, pages))


async def ran(store, call, root, **options):
    app = Orchestrator([root], store=store, **options)
    return app, await app.run(call)


async def test_of_an_echo_chamber_only_one_voice_reaches_the_statement(report, store):
    app, _ = await ran(store, panel(["press"] * 3), panel)
    page = await report(app)
    assert await stands(page) == ["counted", "echo", "echo"]
    assert await page.locator(".source").all_text_contents() == ["page:pressshared by 3"]
    assert await page.locator("path.echo").count() == 3
    assert await page.locator("path.counted").count() == 1
    await page.locator(".stand").last.click()
    assert STATEMENT in await page.inner_text("#details")


async def test_copies_are_one_source_and_dissent_is_drawn(report, store):
    app, _ = await ran(store, panel(["press", "blog", "lab", "owner", "owner"]), panel)
    page = await report(app, viewport={"width": 380, "height": 800})
    assert await stands(page) == ["counted", "echo", "counted", "against", "echo, against"]
    assert await page.locator(".source b").all_text_contents() == ["page:blog", "page:lab", "page:owner"]
    assert "same text as page:press" in await page.text_content(".copies")
    assert "2 independent of 3 for, 1 against" in await page.inner_text(".basis")
    assert await page.evaluate("document.documentElement.scrollWidth") == 380


async def test_a_decision_keeps_the_counts_that_it_was_made_on(report, store):
    @skill(uses=[read, analyst.with_tools])
    async def chair(ctx: Context) -> None:
        ctx.claim(STATEMENT, Kind.HYPOTHESIS)
        await ctx.call(read("press"))
        await ctx.gather(map(analyst, ["lab", "shop"]))
        ctx.decide(STATEMENT, given="page:press")
        await ctx.call(analyst("owner"))

    app, result = await ran(store, chair(), chair)
    result.unwrap()
    page = await report(app)
    assert "2 independent of 3 for, 0 against" in await page.inner_text(".basis")
    assert await stands(page) == ["counted", "counted", "hypothesis"]
    assert "given" in await page.locator(".source", has_text="page:press").inner_text()
    assert await page.locator("path.saw").count() == 2
    assert await page.inner_text(".heading .badge") == "1 against in the whole run"
    await page.get_by_role("button", name="Whole run").click()
    assert "1 independent of 3 for, 1 against" in await page.inner_text(".basis")
    assert await stands(page) == ["counted", "echo", "hypothesis", "against"]


async def test_a_decision_that_a_resume_makes_again_is_shown_once(report, store):
    @skill(uses=[read, analyst.with_tools])
    async def chair(ctx: Context) -> None:
        await ctx.gather(map(analyst, ["lab", "shop"]))
        ctx.decide(STATEMENT)
        await ctx.ask_user("Publish?")

    app, result = await ran(store, chair(), chair)
    await app.answer(result.run_id, result.pending[0].id, "yes")
    (await app.resume(result.run_id)).unwrap()
    page = await report(app)
    assert await page.locator(".heading button").all_text_contents() == ["Decision by chair", "Whole run"]


async def test_statements_past_the_limit_are_owned_up_to_and_can_be_found(report, store):
    @skill
    async def talker(ctx: Context) -> None:
        for number in range(MAX_STATEMENTS + 3):
            ctx.claim(f"Thesis-{number}.")

    app, _ = await ran(store, talker(), talker)
    page = await report(app)
    assert "3 more statements" in await page.inner_text("#evidence")
    await page.get_by_label("Statement").select_option(index=7)
    assert "Thesis-7." in await page.inner_text(".heading")
    await page.fill("#search", f"thesis-{MAX_STATEMENTS + 2}.")
    assert await page.inner_text("#found") == "1 of 1 call"


async def test_the_passages_of_a_copy_stand_side_by_side_as_text(report, store, monkeypatch):
    story = (
        "In our test &lt;img src=x onerror=alert(1)&gt; the battery lasts 20 hours with "
        "password=hunter2hunter2 and the screen at half brightness. It then took all afternoon to charge."
    )
    monkeypatch.setitem(PAGES, "wire", story)
    monkeypatch.setitem(PAGES, "paper", f"<h1>Gadgets</h1><p>{story.replace('our test', 'a test')}</p>")
    app, _ = await ran(store, panel(["wire", "paper", "lab"]), panel)
    page = await report(app)
    assert await stands(page) == ["counted", "copy", "counted"]
    assert "2 independent of 3 for" in await page.inner_text(".basis")
    assert await page.locator(".passages figcaption").all_text_contents() == ["page:wire", "page:paper"]
    left, right = await page.locator(".passages blockquote").all()
    assert (await left.inner_text()).startswith("In our test <img src=x onerror=alert(1)> the battery")
    assert (await right.inner_text()).startswith("In a test <img")
    assert (await left.bounding_box())["y"] == (await right.bounding_box())["y"]
    assert "hunter2" not in await page.inner_text("#evidence")


async def test_a_judge_is_labelled_with_its_source(report, store):
    @skill(uses=[read])
    async def check(ctx: Context) -> None:
        await ctx.verify(STATEMENT, [read("lab")])

    app, _ = await ran(store, check(), check, model=ScriptedModel([verdict("for", "20 hours")]))
    page = await report(app)
    assert await row(page, "judge").locator(".name .faint").text_content() == "page:lab"


async def test_a_quotation_is_whole_and_judges_without_a_verdict_are_drawn(report, store, monkeypatch):
    quote = "Over three weeks of tests in our lab, with the screen dimmed, " * 4 + "it did not last 20 hours."
    monkeypatch.setitem(PAGES, "lab", quote)

    def judge(request):
        if "three weeks" in request.messages[0].text:
            return verdict("against", quote)
        return (
            verdict("unknown", reason="It is a price") if "20 hours!" in request.messages[0].text else say("")
        )

    @skill(uses=[read])
    async def check(ctx: Context) -> None:
        await ctx.verify(STATEMENT, [read("lab"), read("shop"), read("owner")])
        await ctx.verify("It is cheap", [read("shop")])

    app, _ = await ran(store, check(), check, model=ScriptedModel(judge))
    page = await report(app)
    for width in 1360, 390:
        await page.set_viewport_size({"width": width, "height": 800})
        await page.reload()
        assert await stands(page) == ["against", "unknown", "failed"]
        shown = page.locator(".quote").first
        assert await shown.inner_text() == f"“{quote}”"
        assert await shown.evaluate("q => q.scrollWidth <= q.clientWidth && q.scrollHeight <= q.clientHeight")
        upper, lower, _ = [await each.bounding_box() for each in await page.locator(".stand").all()]
        assert upper["y"] + upper["height"] < lower["y"]
    assert await page.locator(".source b").all_text_contents() == ["page:lab", "page:shop", "page:owner"]
    await page.get_by_label("Statement").select_option(index=1)
    assert await stands(page) == ["unknown"]
    assert "It is a price" in await page.inner_text(".stand")
