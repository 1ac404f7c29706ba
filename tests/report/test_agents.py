"""Agents in the report: their names, their tokens and their conversations."""

import json

import pytest

from orchestrator import Context, MiniAgent, ModelError, Orchestrator, Policy, TokenUsage, skill, tool
from orchestrator.report import ReportFeed
from orchestrator.report.values import readable, shown
from orchestrator.testing import ScriptedModel, Step, call_tool, say
from tests.report.browser import details, found, names


@tool(read_only=True)
async def letter() -> dict[str, str]:
    return {"body": 'Dear Ann,\nthe "blue" one is in C:\\stock'}


@pytest.mark.service
async def test_agents_are_named_by_their_goals_and_sorted_by_tokens(report, store):
    sizes = {"Price tea": 20, "Price rice": 300, "Price salt": 100}

    @skill
    async def main(ctx: Context) -> None:
        await ctx.gather(map(MiniAgent, sizes))

    model = ScriptedModel(lambda request: say("Done").options(usage=TokenUsage(sizes[request.goal], 1)))
    app = Orchestrator([main], model=model, store=store)
    await app.run(main())
    page = await report(app)
    assert await names(page) == ["main", *sizes]
    assert "423 tokens with its children, 0 of its own" in await page.inner_text("#details")
    await page.get_by_role("button", name="Tokens with children").click()
    assert await names(page) == ["main", "Price rice", "Price salt", "Price tea"]
    await page.reload()
    assert await names(page) == ["main", "Price rice", "Price salt", "Price tea"]
    await page.click("#sort-tokens")
    assert await names(page) == ["main", *sizes]


@pytest.mark.service
async def test_a_stopped_agent_shows_its_instructions_a_retry_and_its_last_reply_readably(report, store):
    last = Step(text="Let me look once more", calls=(("letter", "{}"),))
    model = ScriptedModel([ModelError("HTTP 429: slow down", retry=True), call_tool(letter), last])
    app = Orchestrator(model=model, store=store)
    agent = MiniAgent("Read", [letter], instructions="Be terse. api_key=hunter2", max_turns=2, name="reader")
    result = await app.run(agent)
    page = await report(app)
    await details(page, "reader")
    roles = await page.locator(".message > .faint").all_text_contents()
    assert roles == ["instructions", "user", "model", "tool letter", "model"]
    instructions, *_, answer, reply = await page.locator(".message").all_inner_texts()
    assert "Be terse. api_key=***" in instructions and "Let me look once more" in reply
    assert '| Dear Ann,\n    | the "blue" one is in C:\\stock' in answer
    assert "hunter2" not in repr((await app.runs.history(result.run_id)).unpacker.objects)

    await page.get_by_role("button", name="Widen").click()
    assert (await page.locator(".message").first.bounding_box())["width"] > 900
    await page.keyboard.press("Escape")
    for word in "429", "retried", "terse", result.messages[1].tool_calls[0].id:
        assert await found(page, word) == ("1 of 2 calls", "0")
    assert await found(page, "0.0") == ("1 of 2 calls", "0.0")


async def test_a_resumed_agent_that_is_stopped_shows_each_reply_once(store):
    model = ScriptedModel(lambda request: Step(f"Turn {len(request.messages)}", (("letter", "{}"),)))
    app = Orchestrator([letter], model=model, policy=Policy(approve=["letter"]), store=store)
    agent = MiniAgent("Read", [letter], max_turns=3)
    result = await app.run(agent, run_id="r")
    while result.status == "needs_input":
        await app.approve("r", result.pending[0].id)
        result = await app.resume("r")
    data = ReportFeed(await app.runs.history("r")).since(None)
    messages = [data["messages"][number] for number in data["calls"][0]["messages"]]
    assert [each["text"] for each in messages if each["role"] == "model"] == ["Turn 1", "Turn 3", "Turn 5"]


def test_an_outline_keeps_text_from_passing_for_a_field_or_another_type():
    value = {"note": "hi\namount: 1", "a\nb": ["1", 1, "", None, {"x": []}]}
    lines = [
        "note:",
        "  | hi",
        "  | amount: 1",
        '"a\\nb":',
        '  - "1"',
        "  - 1",
        '  - ""',
        "  - null",
        "  - x: []",
    ]
    assert shown(value).splitlines() == lines


def test_a_message_that_is_not_json_stays_as_it_is_and_json_within_json_is_masked():
    for odd in '{"cut": "sh', "FACT: " + "[" * 5000, 'FILE:\n1|key: "a\\nb"':
        assert readable(odd) == odd
    nested = json.dumps(json.dumps({"password": "hunter2", "user": "ann"}))
    assert readable(f'FACT from "a: b": {nested}') == 'FACT from "a: b":\n  password: ***\n  user: ann'
