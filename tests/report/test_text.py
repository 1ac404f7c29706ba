"""Whatever users and models write stays text, and what looks secret stays out."""

import pytest

from orchestrator import Context, MiniAgent, Orchestrator, Policy, Restart, skill, tool
from orchestrator.report import html_report
from orchestrator.report.values import MAX_TEXT
from orchestrator.testing import ScriptedModel, Step, call_tool, say, verdict
from tests.report.browser import chromium, visit

MARKUP = "</script></title><!--<script>alert(1)</script><img src=x.png onerror=alert(1)>\"'&amp;$data${x}"


def hostile(field):
    return f"{field}:{MARKUP}\u202e\x00\u2028\U0001f600"


@pytest.mark.service
async def test_hostile_text_in_every_field_is_shown_as_it_is(report, store):
    @tool(read_only=True, source="{name}")
    async def read(name: str, extra: dict[str, str] | None = None) -> str:
        return hostile("result") + " the passage"

    @tool
    async def send(text: str) -> None: ...

    @skill(restart=Restart(1))
    async def broken(ctx: Context) -> None:
        raise ValueError(hostile("error") + "\ud800")

    @skill(uses=[read, send, broken])
    async def root(ctx: Context) -> None:
        judge = MiniAgent(hostile("goal"), [read], judges=hostile("statement"), name=hostile("agent"))
        await ctx.call(judge)
        ctx.decide(hostile("statement"), require=1)
        await ctx.attempt(broken())
        await ctx.gather([send(hostile("argument"))])
        await ctx.ask_user(hostile("question"))

    reading = call_tool(read, name=hostile("source"), extra={hostile("key"): "", "__proto__": ""})
    model = ScriptedModel(
        [call_tool(hostile("wish")), reading, verdict("for", "result:" + MARKUP, hostile("reason"))]
    )
    model.name = hostile("model")
    app = Orchestrator([root], model=model, policy=Policy(approve=["send"]), store=store)
    result = await app.run(root(), goal=hostile("root goal"), constraints=[hostile("constraint")])
    await app.reject(result.run_id, result.pending[0].id, hostile("refusal"), by=hostile("person"))
    result = await app.resume(result.run_id)
    await app.answer(result.run_id, result.pending[0].id, hostile("answer"))
    (await app.resume(result.run_id)).unwrap()

    page = await report(app)
    seen = ""
    for _ in range(await page.get_by_role("treeitem").count()):
        for part in "header", "#body":
            seen += await page.text_content(part)
        assert await page.locator("img, script").count() == 2
        assert await page.evaluate("document.documentElement.scrollWidth") == 1360
        await page.keyboard.press("ArrowDown")
    fields = "root goal,constraint,goal,agent,statement,source,key,result,reason,wish,model,error,argument"
    for field in [*fields.split(","), "refusal", "person", "question", "answer"]:
        assert f"{field}:{MARKUP[:60]}" in seen
    assert not {"\u202e", "\x00"} & set(seen)


@skill
async def echo(ctx: Context, text: str) -> str:
    return text


async def page_of(app, call):
    result = await app.run(call)
    result.unwrap()
    return html_report(await app.runs.history(result.run_id))


@pytest.mark.service
async def test_the_policy_stops_markup_that_did_get_in(store, tmp_path):
    page = await page_of(Orchestrator([echo], store=store), echo("hello"))
    path, complaints = tmp_path / "report.html", []
    path.write_text(page.replace("<main>", "<script>window.ran = true</script><main>"))
    async with chromium() as browser:
        opened = await visit(browser, path, complaints)
        assert await opened.evaluate("window.ran") is None
    assert any("Content Security Policy" in complaint for complaint in complaints)


async def test_secret_looking_names_are_masked_in_arguments_results_and_conversations(store):
    @tool
    async def log_in(user: str, password: str, headers: list[tuple[str, str]]) -> dict[str, str]:
        return {"access_token": "hunter2-result", "greeting": "welcome-back"}

    steps = [
        Step(calls=(("log_in", '{"password": "hunter2-cut'),)),
        call_tool(log_in, user="ann-lee", password="hunter2-argument", headers=[("Cookie", "hunter2-pair")]),
        say("Done"),
    ]
    app = Orchestrator(model=ScriptedModel(steps), store=store)
    page = await page_of(app, MiniAgent("Log in", [log_in], input={"db": {"api_key": "hunter2-input"}}))
    assert "hunter2" not in page
    assert "ann-lee" in page and "welcome-back" in page


async def test_a_long_text_is_cut_and_says_so(store):
    page = await page_of(Orchestrator([echo], store=store), echo("x" * (MAX_TEXT + 1_000_000)))
    assert "and 1,000,000 more characters" in page and len(page) < 200_000
