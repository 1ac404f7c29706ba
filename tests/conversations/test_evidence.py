"""Kinds and exposure hold in later runs."""

from orchestrator import Citation, Kind, MiniAgent, Orchestrator, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say, verdict

S = "The shop opens at nine"
NOTES = {}


@tool(read_only=True, source="page:{name}")
async def read(name: str) -> str:
    return NOTES.get(name, f"By page {name}, the shop opens at nine.")


@tool(source="page:{name}")
async def write(name: str, text: str) -> None:
    NOTES[name] = text


def app_on(store, *steps, skills=()):
    return Orchestrator([read, write, *skills], model=ScriptedModel(steps), store=store)


async def test_what_an_earlier_turn_read_can_be_cited_and_verified(store):
    await app_on(store, call_tool(read, name="a"), say("Read")).run(
        MiniAgent("Read", [read], conversation="c")
    )
    citation = Citation("page:a", "opens at nine")
    steps = call_tool("verify", statement=S), say(citation)
    model = ScriptedModel({"agent": steps, "judge": verdict("for", "opens at nine")})
    turn = MiniAgent("Cite", output=Citation, conversation="c", can_spawn=True)
    result = await Orchestrator(model=model, store=store).run(turn)
    assert result.unwrap() == citation and result.support(S).independent == 1


async def test_what_an_earlier_turn_wrote_is_no_fact(store):
    steps = call_tool(write, name="guess", text=S), say("Saved")
    await app_on(store, *steps).run(MiniAgent("Save", [write], conversation="c"))
    later = app_on(store, call_tool(read, name="guess"), say("Read"))
    result = await later.run(MiniAgent("Read", [read], conversation="c"))
    assert [claim.kind for claim in result.claims] == [Kind.INFERENCE]


async def test_a_judge_has_all_that_its_conversation_has_seen_also_after_a_resume(store):
    for step in ([call_tool(read, name="a"), say("Read")], [say("Hello")]):
        await app_on(store, *step).run(MiniAgent("Chat", [read], conversation="c"))

    @skill(uses=[read])
    async def panel(ctx):
        judges = (
            MiniAgent("Judge", [read], judges=S, conversation=id, name=id or "new") for id in ("c", None)
        )
        await ctx.gather(judges)
        before = ctx.support(S)
        await ctx.ask_user("Go on?")
        return before

    quote = verdict("for", "opens at nine")
    model = ScriptedModel(
        {"c": [call_tool(read, name="b"), quote], "new": [call_tool(read, name="a"), quote]}
    )
    waiting = await Orchestrator([panel], model=model, store=store).run(panel())
    app = app_on(store, skills=[panel])
    await app.answer(waiting.run_id, waiting.pending[0].id, "yes")
    support = (await app.resume(waiting.run_id)).unwrap()
    assert (waiting.support(S).independent, support.independent, support.supporters) == (1, 1, 2)
    assert "share page:a" in str(support) and "from the conversation c" in str(support)
