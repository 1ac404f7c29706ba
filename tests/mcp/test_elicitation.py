"""A server's question reaches the person as a skill's own does."""

import asyncio

from orchestrator import Call, InputNeeded, MCPServer, Orchestrator, OutcomeUnknown

LEGACY = {"LEGACY": "1"}
SEATS = {"seats": {"type": "integer", "maximum": 8}}
NAME = {"name": {"type": "string"}}


def book(fields=SEATS, question="How many?", tool="desk.book", **more):
    return Call(tool, question=question, form={"properties": fields, "required": list(fields)}, **more)


async def answered(app, call, *answers, pause=0):
    """The result and the questions. An answer of None rejects."""
    questions, answers = [], iter(answers)
    async with app.start(call) as run:
        async for event in run.events():
            if isinstance(event, InputNeeded):
                questions.append(event.pending.question)
                await asyncio.sleep(pause)
                if (answer := next(answers)) is None:
                    await app.reject(run.run_id, event.pending.id)
                else:
                    await app.answer(run.run_id, event.pending.id, answer)
        return await run.result(), questions


async def test_answers_fill_in_the_form_and_a_rejection_declines(desk, era):
    cases = [
        (SEATS, ["many", "9", "4"], "accept", {"seats": 4}),
        (NAME, ["4"], "accept", {"name": "4"}),
        ({"window": {"type": "boolean"}}, ["No"], "accept", {"window": False}),
        (
            SEATS | NAME,
            ["Ann", '{"seats": 2}', '{"seats": 2, "name": "Al"}'],
            "accept",
            {"seats": 2, "name": "Al"},
        ),
        ({}, ["perhaps", "yes"], "accept", {}),
        ({}, ["no"], "decline", None),
        (SEATS, [None], "decline", None),
    ]
    async with Orchestrator([desk.stdio(era)], store=":memory:") as app:
        for fields, answers, action, content in cases:
            result, (first, *again) = await answered(app, book(fields), *answers)
            assert result.unwrap() == {"action": action, "content": content}
            assert first.startswith("The MCP server 'desk' asks: \"How many?\" Answer ")
            assert ["did not fit" in each for each in again] == [True] * (len(answers) - 1)


async def test_the_servers_timeout_stands_still_while_a_person_thinks(desk):
    async with Orchestrator([desk.stdio(LEGACY, timeout=1)], store=":memory:") as app:
        result, _ = await answered(app, book(), "4", pause=1.2)
        assert result.unwrap()["content"] == {"seats": 4}
        result, _ = await answered(app, book(seconds=600), "4")
        assert result.error.exception is OutcomeUnknown


async def test_with_no_store_the_call_fails_and_says_what_it_needs(desk, era):
    result = await Orchestrator([desk.stdio(era)]).run(book())
    assert "How many?" in result.error.message and "needs a store" in result.error.message
    assert not desk.noted("answered")


async def test_a_suspended_run_takes_its_answer_to_a_new_server_process(desk, era, tmp_path):
    app = Orchestrator([desk.stdio(era)], store=tmp_path / "runs.db")
    result = await app.run(book())
    (item,) = result.pending
    assert item.kind == "question"
    await app.answer(result.run_id, item.id, "4")
    result = await app.resume(result.run_id)
    if era:  # its request was open, so nobody knows how far the tool had come
        (item,) = result.pending
        assert item.kind == "effect"
        await app.approve(result.run_id, item.id)
        result = await app.resume(result.run_id)
    assert result.unwrap()["content"] == {"seats": 4} and len(desk.noted("answered")) == 1


async def test_an_effect_that_is_cut_off_after_the_answer_is_not_sent_again(desk, tmp_path):
    app = Orchestrator([desk.stdio()], store=tmp_path / "runs.db")
    waiting = await app.run(book(seconds=600))
    await app.answer(waiting.run_id, waiting.pending[0].id, "4")
    async with app.reopen(waiting.run_id) as run:
        await desk.until("answered")
        run.interrupt(0)
        await run.result()
    assert [item.kind for item in (await app.resume(waiting.run_id)).pending] == ["effect"]
    assert len(desk.noted("answered")) == 1


async def test_over_http_each_of_two_runs_gets_its_own_question(desk, era):
    with desk.listening(era):
        async with Orchestrator([MCPServer("desk", url=desk.url)], store=":memory:") as app:
            asked = (answered(app, book(NAME, f"{who}?", together=2), who) for who in ("Ann", "Bob"))
            for who, (result, questions) in zip(("Ann", "Bob"), await asyncio.gather(*asked), strict=True):
                assert result.unwrap()["content"] == {"name": who} and f'"{who}?"' in questions[0]


async def test_a_question_that_could_be_another_runs_is_shown_to_nobody(desk):
    async with (
        Orchestrator([desk.stdio(LEGACY)], store=":memory:") as app,
        app.start(book(together=99)) as other,
    ):
        await desk.until("begun")
        result = await app.run(book())
        other.cancel()
    assert "cannot tell which call" in result.error.message and not result.pending


async def test_a_server_that_never_stops_asking_is_given_up(desk):
    async with Orchestrator([desk.stdio()], store=":memory:") as app:
        result, _ = await answered(app, book(tool="desk.nag"), *["4"] * 10)
    assert "after 10 requests" in result.error.message
