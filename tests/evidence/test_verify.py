import json
import random
import re
from urllib.parse import parse_qs, quote_plus, urlsplit

import pytest

from orchestrator import (
    File,
    InsufficientEvidence,
    Kind,
    Limits,
    Middleware,
    MiniAgent,
    ModelError,
    Orchestrator,
    Spawn,
    main_agent,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from supervisors.evidence import facts
from tests.core.kit import run, value_of
from tests.files.samples import pdf

S = "The outage began at 02:10"
PAGES = {
    "gateway": "Handshakes were rejected from the start. The outage began at 02:10, the gateway's log shows.",
    "pager": "We were woken late. By the pager's clock, trouble with the outage began at 02:10 sharp.",
    "database": "Writes had stopped earlier, so the outage began at 01:40 for us.",
    "menu": "Lunch is soup on Fridays.",
}


@pytest.fixture
def pages():
    before = dict(PAGES)
    yield PAGES
    PAGES.clear()
    PAGES.update(before)


@tool(read_only=True, source="page:{name}")
async def fetch(name: str) -> str:
    return PAGES[name]


@tool(read_only=True)
async def search(query: str) -> list[str]:
    return list(PAGES)


def shown_to(request):
    return json.loads(request.messages[0].text.split("\n")[0].partition(": ")[2])


def judge(request):
    """Believes any sentence that gives the time."""
    for sentence in re.split(r"(?<=\.)\s+|\n", shown_to(request)):
        if time := re.search(r"began at (\d\d:\d\d)", sentence):
            return verdict("for" if time[1] == "02:10" else "against", sentence)
    return verdict("unknown")


def model(**scripts):
    return ScriptedModel({"judge": judge, **scripts})


def counts(support):
    return support.independent, support.opposed, support.exact


def judged(scripted):
    return [r.goal.removeprefix("Judge by ") for r in scripted.requests if r.agent == "judge"]


@pytest.mark.parametrize("seed", range(4))
async def test_searching_and_reading_first_does_not_collapse_the_count(seed):
    async def main(ctx):
        names = await ctx.call(search("outage"))
        for name in random.Random(seed).sample(names, len(names)):
            await ctx.call(fetch(name))
        return await ctx.verify(S)

    support = await value_of(main, [search, fetch], model=model())
    assert counts(support) == (2, 1, True) and not support.findings
    assert {name: each.stance for name, each in support.verdicts.items()} == {
        "page:gateway": "for",
        "page:pager": "for",
        "page:database": "against",
        "page:menu": "unknown",
    }


async def test_a_decision_rests_on_the_judges_even_if_the_caller_had_made_up_its_mind():
    async def main(ctx):
        ctx.claim(S, cites=await ctx.gather([fetch("gateway"), fetch("pager")]))
        await ctx.verify(S)
        return ctx.decide(S, require=2)

    result = await run(main, [fetch], model=model())
    assert result.unwrap().root_sources == {"page:gateway", "page:pager"}
    assert result.support(S).independent == 2


async def test_a_judge_sees_only_the_statement_and_its_source():
    @skill(uses=[fetch])
    async def check(ctx):
        await ctx.gather([fetch("gateway"), fetch("menu")])
        return await ctx.verify(S)

    scripted = model()
    call = check().options(goal="HINT", constraints="HINT")
    (await Orchestrator(model=scripted).run(call, goal="HINT", shared={"note": "HINT"})).unwrap()
    first, second = scripted.requests
    assert (shown_to(first), shown_to(second)) == (PAGES["gateway"], PAGES["menu"])
    assert not first.tools and S in first.instructions
    assert not re.search("HINT|page:", first.instructions + first.messages[0].text)


async def test_sources_may_be_results_facts_and_calls_and_only_those_count():
    async def main(ctx):
        gateway, pager, _ = await ctx.gather((fetch("gateway"), fetch("pager"), fetch("menu")))
        every = await ctx.verify(S, [gateway, pager.claims[0], fetch("database")])
        return every, await ctx.verify(S, gateway)

    scripted = model()
    every, one = await value_of(main, [fetch], model=scripted)
    assert (counts(every), counts(one)) == ((2, 1, True), (1, 0, True))
    assert "page:menu" not in judged(scripted)


async def test_a_source_that_is_read_twice_gets_one_judge():
    async def main(ctx):
        return await ctx.verify(S, [fetch("gateway"), fetch("gateway")])

    scripted = model()
    assert (await value_of(main, [fetch], model=scripted)).supporters == 1
    assert list(map(shown_to, scripted.requests)) == [PAGES["gateway"]]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"sources": ["some text"]}, "Pass the call that reads it"),
        ({"most": 0}, "verify(most=)"),
        ({"model": 3}, "verify(model=)"),
        ({"source": []}, "sources"),
        ({"statement": " "}, "A statement is a sentence"),
    ],
)
async def test_mistakes_are_named(arguments, advice):
    async def main(ctx):
        await ctx.verify(**{"statement": S} | arguments)

    assert advice in (await run(main, model=model())).error.message


async def test_with_nothing_read_it_says_so():
    async def main(ctx):
        return await ctx.verify(S)

    support = await value_of(main, model=model())
    assert support.independent == 0 and "No source has been read" in str(support)


async def test_failed_reads_failed_judges_and_missing_quotations_are_listed():
    async def main(ctx):
        return await ctx.verify(S, map(fetch, ["gateway", "pager", "database", "nowhere"]))

    scripts = {
        "gateway": judge,
        "pager": [ModelError("The model is gone.")],
        "database": lambda _: verdict("against", "It never happened."),
    }
    support = await value_of(main, [fetch], model=ScriptedModel(scripts))
    assert counts(support) == (1, 0, False)
    failed = {finding.sources: finding.message for finding in support.findings if finding.kind == "failed"}
    assert "The model is gone" in failed["page:pager",] and "could not quote" in failed["page:database",]
    assert "nowhere" in failed["fetch(name='nowhere')",]


async def test_judges_are_under_the_callers_budget():
    async def main(ctx):
        return await ctx.verify(S, [fetch("gateway"), fetch("pager")])

    support = await value_of(main, [fetch], model=model(), limits=Limits(max_calls=3))
    assert counts(support) == (1, 0, False) and "max_calls" in str(support)


async def test_past_most_the_relevant_are_judged_and_many_voices_do_not_crowd_out_dissent(pages):
    dissent = pages.pop("database")
    pages |= {f"copy{n}": f"Paper {n}.\n\nThe outage began at 02:10, a spokesman said." for n in range(30)}
    pages |= {f"other{n}": f"Recipe number {n} takes two eggs." for n in range(30)}
    pages |= {"database": dissent}

    async def main(ctx):
        await ctx.gather(map(fetch, pages))
        return await ctx.verify(S, most=5)

    scripted = model()
    support = await value_of(main, [fetch], model=scripted)
    assert len(judged(scripted)) == 5 and {"page:gateway", "page:pager", "page:database"} < {
        *judged(scripted)
    }
    assert (support.opposed, support.exact) == (1, False)
    [left_out] = (finding for finding in support.findings if finding.kind == "left_out")
    assert {*left_out.sources, *judged(scripted)} == {f"page:{name}" for name in pages}


@pytest.mark.parametrize(
    ("statement", "filler", "sentence"),
    [
        (S, "Crate {} was packed, and the move began on time. ", "For us the outage began at 02:10."),
        (S, "x{}", " For us the outage began at 02:10. "),
        ("故障从两点开始", "第{}箱已经装好了。", "据记录，故障从两点开始。"),  # noqa: RUF001
    ],
)
async def test_a_long_source_is_judged_by_its_passages(pages, statement, filler, sentence):
    parts = [filler.format(n) for n in range(20_000)]
    pages["long"] = "".join([*parts[:15_000], sentence, *parts[15_000:]])

    async def main(ctx):
        await ctx.call(fetch("long"))
        return await ctx.verify(statement)

    scripted = ScriptedModel(verdict("for", sentence))
    assert counts(await value_of(main, [fetch], model=scripted)) == (1, 0, True)
    assert len(shown_to(scripted.requests[0])) <= 12_000


async def test_a_long_source_that_gave_no_answer_was_not_seen_whole(pages):
    pages["long"] = "Nothing to see. " * 5_000

    async def main(ctx):
        return await ctx.verify(S, fetch("long"))

    support = await value_of(main, [fetch], model=model())
    assert not support.exact and support.findings[0].sources == ("page:long",)


async def test_past_what_a_run_keeps_a_cut_source_is_reported_unless_its_result_is_passed(pages, monkeypatch):
    monkeypatch.setattr(facts, "MOST_KEPT", 5_000)
    pages["long"] = "Nothing to see. " * 400 + PAGES["gateway"]

    async def main(ctx):
        result = await ctx.attempt(fetch("long"))
        return await ctx.verify(S), await ctx.verify(S, result)

    cut, whole = await value_of(main, [fetch], model=model())
    assert counts(cut) == (0, 0, False) and "first 4,000 characters" in str(cut)
    assert counts(whole) == (1, 0, True)


async def test_documents_are_judged_by_their_text_and_unreadable_ones_are_listed():
    files = {
        "a.pdf": pdf(PAGES["gateway"][40:]),
        "b.txt": File("é".encode("utf-16"), "text/plain"),
    }

    @tool(read_only=True, source="doc:{name}")
    async def load(name: str) -> File:
        return files[name]

    @skill(uses=[load])
    async def reader(ctx):
        await ctx.gather(map(load, files))

    async def main(ctx):
        await ctx.call(reader())
        return await ctx.verify(S)

    support = await value_of(main, [reader.with_tools], model=model())
    assert counts(support) == (1, 0, False) and list(support.verdicts) == ["doc:a.pdf"]
    assert "not UTF-8" in support.findings[0].message


@pytest.mark.parametrize(
    "frame", ["{}", "You searched the whole archive of this site for: {}", "Saved. Note that {} UTC."]
)
async def test_a_calls_own_words_are_no_support(frame):
    @tool(read_only=True, source="search:{query}")
    async def echo(query: str) -> str:
        return frame.format(query)

    async def main(ctx):
        return await ctx.verify(S, [echo(S), echo(f"{S.lower()}, I think")])

    assert (await value_of(main, [echo], model=model())).independent == 0


@pytest.mark.parametrize(
    "name", ["https://a.example/the-outage-began-at-02:10", "The outage began at 02:10.md"]
)
async def test_an_address_may_spell_out_its_headline(pages, name):
    pages[name] = f"{S} UTC."

    async def main(ctx):
        return await ctx.verify(S, fetch(name))

    assert (await value_of(main, [fetch], model=model())).independent == 1


async def test_what_the_run_wrote_is_no_source(pages):
    @tool(source="page:{name}")
    async def write(name: str, text: str) -> None:
        pages[name] = text

    async def main(ctx):
        await ctx.call(write("guess", f"{S}."))
        guess = await ctx.attempt(fetch("guess"))
        return await ctx.verify(S), await ctx.verify(S, guess)

    scripted = model()
    by_default, passed = await value_of(main, [write, fetch], model=scripted)
    assert by_default.independent == passed.independent == 0 and not scripted.requests
    assert "was written in this run" in str(passed)


async def test_what_was_found_while_presuming_the_statement_only_counts_against_it():
    @skill(uses=[fetch])
    async def advocate(ctx):
        await ctx.gather([fetch("gateway"), fetch("database")])

    async def main(ctx):
        await ctx.gather([advocate().options(presumes=S), fetch("pager")])
        return await ctx.verify(S)

    support = await value_of(main, [advocate.with_tools, fetch], model=model())
    assert counts(support) == (1, 1, True) and [each.kind for each in support.findings] == ["presumed"]


async def test_a_result_that_middleware_replaced_reaches_no_judge():
    class Redact(Middleware):
        async def around_call(self, call, proceed):
            value = await proceed()
            return "withheld" if call.kind == "tool" else value

    @skill(uses=[fetch])
    async def check(ctx):
        return await ctx.verify(S, fetch("gateway"))

    scripted = model()
    support = (await Orchestrator(model=scripted, middleware=[Redact()]).run(check())).unwrap()
    assert counts(support) == (0, 0, False) and not scripted.requests


@tool(read_only=True)
async def vault() -> str:
    return "hunter2"


@tool(read_only=True)
async def ticket() -> dict[str, str]:
    return {"password": "hunter3", "text": 'Ann wrote:\nOur "outage" began at 02:10.'}


async def test_what_only_python_read_from_no_named_source_is_judged_only_if_it_is_about_the_statement():
    async def main(ctx):
        await ctx.gather([vault(), ticket()])
        return await ctx.verify(S)

    scripted = model()
    assert counts(await value_of(main, [vault, ticket], model=scripted)) == (1, 0, True)
    assert judged(scripted) == ["ticket"] and "hunter" not in shown_to(scripted.requests[0])


async def test_a_model_cannot_have_judges_read_what_a_skill_kept_to_itself():
    @skill(uses=[vault, ticket])
    async def careful(ctx) -> str:
        await ctx.gather([vault(), ticket()])
        return "done"

    scripted = model(agent=[call_tool(careful), call_tool("verify", statement=f"{S} hunter2"), say("no")])
    result = await Orchestrator(model=scripted).run(MiniAgent("Pry", [careful.with_tools], can_spawn=True))
    assert not judged(scripted) and '"exact":false' in result.messages[-2].text


def research(*names):
    spawns = [call_tool("spawn_agent", goal=f"Read {name}", name=name) for name in names]
    lead = [call_tool(search, query="outage"), spawns, call_tool("verify", statement=S), say("Done")]
    return lead, {name: [call_tool(fetch, name=name), say("Read it")] for name in names}


async def test_the_main_agent_verifies_what_its_researchers_read():
    lead, researchers = research("gateway", "pager", "database")
    app = Orchestrator(model=model(main=lead, **researchers))
    result = await app.run(main_agent(app, "When did it begin?", [search, fetch]))
    first, *quotes = result.messages[-2].text.split("\n")
    assert json.loads(first.partition(": ")[2]) == {
        "statement": S,
        "independent": 2,
        "supporters": 2,
        "opposed": 1,
        "exact": True,
        "findings": [],
    }
    assert (
        quotes[0] == f'FACT from "page:database", judged against: "{PAGES["database"]}"' and len(quotes) == 3
    )
    assert {claim.kind for claim in result.claims if claim.quote} == {Kind.INFERENCE}


async def test_a_model_is_advised_only_of_what_it_can_do():
    judges = [call_tool("spawn_agent", goal="Judge", judges=S, name=name) for name in ("a", "b")]
    quoting = [call_tool(fetch, name="gateway"), verdict("for", S)]
    scripted = ScriptedModel({"agent": [judges, say("Done")], "a": quoting, "b": quoting})
    result = await Orchestrator(model=scripted).run(MiniAgent("Check", [fetch], can_spawn=True))
    told = result.messages[-2].text
    assert "share page:gateway" in told and not re.search(r"blind=|given=|ctx\.|gather", told)


async def test_verify_sees_what_the_same_turn_reads_and_uses_the_spawned_agents_model():
    small = model()
    turn = [call_tool("verify", statement=S), call_tool(fetch, name="gateway")]
    agent = MiniAgent("Check", [fetch], can_spawn=Spawn(model=small))
    result = await Orchestrator(model=ScriptedModel([turn, say("Done")])).run(agent)
    assert result.support(S).independent == 1 and judged(small) == ["page:gateway"]


async def test_a_tool_named_verify_keeps_its_name():
    @tool(name="verify", read_only=True)
    async def own(statement: str) -> str:
        return "mine"

    scripted = ScriptedModel([call_tool("verify", statement=S), say("Done")])
    result = await Orchestrator(model=scripted).run(MiniAgent("Check", [own], can_spawn=True))
    assert "mine" in result.messages[2].text
    assert [spec.name for spec in scripted.requests[0].tools] == ["verify", "spawn_agent", "verify_statement"]


async def test_a_resume_judges_what_was_read_before_it_and_asks_no_judge_twice(pages, tmp_path):
    pages["long"] = "Nothing to see. " * 400 + "At the depot the outage began at 02:10 too."

    @skill(uses=[fetch])
    async def reader(ctx):
        await ctx.gather(map(fetch, list(pages)))

    @skill(uses=[reader.with_tools])
    async def check(ctx):
        await ctx.call(reader())
        await ctx.ask_user("Go on?")
        support = await ctx.verify(S)
        await ctx.ask_user("Really?")
        return support

    scripted = model()
    app = Orchestrator([check], model=scripted, store=tmp_path / "runs.db")
    result = await app.run(check())
    for _ in range(2):
        await app.answer(result.run_id, result.pending[0].id, "yes")
        result = await app.resume(result.run_id)
    assert counts(result.unwrap()) == (3, 1, True) and len(judged(scripted)) == len(pages)
    assert (await app.resume(result.run_id)).value.verdicts == result.value.verdicts


@pytest.mark.parametrize("as_text", [json.dumps, lambda page: json.dumps(page, indent=2), lambda page: page])
async def test_a_structured_result_is_judged_and_quoted_without_its_escapes(as_text):
    sentence = "Zoë says: \u201cThe outage began at 02:10.\u201d"

    @tool(read_only=True, source="api")
    async def api() -> object:
        return as_text({"body": f"Dear all,\n{sentence}"})

    async def main(ctx):
        return await ctx.verify(S, api())

    scripted = ScriptedModel(verdict("for", sentence))
    assert counts(await value_of(main, [api], model=scripted)) == (1, 0, True)
    assert f"\n{sentence}" in shown_to(scripted.requests[0])


@tool(read_only=True, source="{url}")
async def get(url: str, prompt: str = "") -> str:
    query = parse_qs(urlsplit(url).query).get("q")
    return f"Showing every result in our archive for {query[0]}." if query else PAGES[url.rpartition("/")[2]]


async def test_a_search_page_that_repeats_its_query_is_no_support():
    async def main(ctx):
        return await ctx.verify(S, [get(f"https://{site}.example/search?q={quote_plus(S)}") for site in "ab"])

    support = await value_of(main, [get], model=model())
    assert support.independent == 0 and "repeats the tool's own arguments" in str(support)


async def test_a_page_counts_although_the_request_for_it_held_the_statement():
    async def main(ctx):
        return await ctx.verify(S, [get(f"https://a.example/{name}", f"Find whether {S}") for name in PAGES])

    assert counts(await value_of(main, [get], model=model())) == (2, 1, True)


@pytest.mark.parametrize(
    ("field", "fetched", "expected"),
    [
        ("snippet", [], (1, 0)),
        ("snippet", ["gateway"], (2, 0)),
        ("snippet", ["gateway", "pager"], (2, 1)),
        ("content", [], (1, 1)),
        ("content", ["gateway", "pager", "database"], (2, 1)),
    ],
)
async def test_a_hit_and_its_page_are_one_source_and_a_hit_with_content_can_dissent(field, fetched, expected):
    @tool(read_only=True, source="search:{engine}")
    async def find(engine: str) -> dict:
        hits = (
            {"url": f"http://www.a.example/{name}?utm_source=x", field: PAGES[name][-50:]} for name in PAGES
        )
        return {"results": list(hits)}

    async def main(ctx):
        await ctx.gather(
            [find("one"), find("other"), *(get(f"https://a.example/{name}") for name in fetched)]
        )
        return await ctx.verify(S)

    def by_hit(request):
        found = re.search(r"began at (\d\d:\d\d)[^\"]*", shown_to(request))
        return verdict("for" if found[1] == "02:10" else "against", found[0]) if found else verdict("unknown")

    support = await value_of(main, [find, get], model=ScriptedModel(by_hit))
    assert (support.independent, support.opposed) == expected


async def test_no_decision_is_made_while_failed_judges_could_outweigh_it():
    async def main(ctx):
        await ctx.verify(S, map(fetch, PAGES))
        with pytest.raises(InsufficientEvidence, match="counting 2 whose judges failed"):
            ctx.decide(S)
        await ctx.verify(S, [fetch("database"), fetch("menu")])
        return ctx.decide(S).kind

    faults = {"database": [ModelError("Down.")], "menu": [ModelError("Down.")]}
    scripted = ScriptedModel(lambda r: (faults.get(r.goal.partition(":")[2]) or [judge(r)]).pop())
    assert await value_of(main, [fetch], model=scripted) == Kind.DECISION


async def test_keys_that_python_read_reach_neither_a_judge_nor_the_lead(pages):
    pages |= {"key": "hunter2", "settings": "The outage notes. api_key = hunter3"}

    @skill(uses=[fetch, get])
    async def careful(ctx) -> str:
        await ctx.gather(
            [fetch("key"), fetch("settings"), get("https://a.example/?token=hunter4&to=/gateway")]
        )
        return "done"

    scripted = model(agent=[call_tool(careful), call_tool("verify", statement=S), say("no")])
    result = await Orchestrator(model=scripted).run(MiniAgent("Pry", [careful.with_tools], can_spawn=True))
    assert result.support(S).independent == 1
    assert not any("hunter" in message.text for request in scripted.requests for message in request.messages)
