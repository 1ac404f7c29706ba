import copy
import json

import pytest

from orchestrator import Claim, ClaimMade, InsufficientEvidence, Kind, Orchestrator, skill, to_json, tool
from tests.core.kit import echo, run, value_of
from tests.evidence.kit import S, counts, kinds, read, support_after, witness

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize(
    ("exposures", "independent"),
    [
        ("a,a,a", 1),
        ("abc,abc,abc", 1),
        ("ax,bx,cx", 1),
        ("a,b,ab", 2),
        (",,", 0),
        ("a,b,c", 3),
        ("ab,bc,ca", 1),
        ("bc,ab,cd", 2),
    ],
)
async def test_independent_support_is_the_largest_group_with_no_source_in_common(exposures, independent):
    support = await support_after(lambda ctx: ctx.gather(map(witness, exposures.split(","))))
    assert (*counts(support), support.exact) == (3, independent, True)


async def test_an_echo_says_who_shares_what_by_which_path_and_what_would_help():
    async def body(ctx):
        await ctx.call(witness("a"))
        await ctx.call(witness("b"))

    [finding] = (await support_after(body)).findings
    assert (finding.kind, finding.sources, len(finding.claims)) == ("echo", ("doc:a",), 2)
    assert "blind=True" in finding.message and finding.message.endswith(
        "main > witness (call 0.1) has it from its caller main, from the result of main > witness, "
        "from the result of main > witness > read"
    )


async def test_a_given_source_brings_no_overlap_and_no_credit():
    support = await support_after(lambda ctx: ctx.gather(map(witness, ["ax", "bx", "x"])), given="doc:x")
    assert (*counts(support), support.sources) == (3, 2, ("doc:a", "doc:b")) and set(kinds(support)) == {
        "given"
    }


async def test_a_misspelt_given_is_pointed_out():
    support = await support_after(lambda ctx: ctx.call(witness("x")), given="x")
    assert "None of them has seen x" in support.findings[0].message


@pytest.mark.parametrize(("length", "independent"), [(199, 2), (200, 1)])
async def test_long_identical_content_under_two_names_is_one_source(length, independent):
    @tool(read_only=True, source="web:{url}")
    async def fetch(url: str) -> str:
        return ("word\n" * 40)[:length].replace("\n", " " if url == "mirror" else "\n")

    @skill(uses=[fetch])
    async def reader(ctx, url: str):
        ctx.claim(S, cites=await ctx.attempt(fetch(url)))

    support = await support_after(lambda ctx: ctx.gather([reader("origin"), reader("mirror")]), reader)
    assert support.independent == independent
    assert independent == 2 or support.findings[0].sources == ("web:mirror", "web:origin")


async def test_a_tool_is_one_source_without_a_template_and_a_listing_is_none():
    @tool
    async def search(query: str) -> str:
        return query

    @tool(read_only=True, evidence=False)
    async def listing() -> str:
        return "a b"

    @skill(uses=[search, listing, read])
    async def reader(ctx, name: str):
        listed = await ctx.attempt(listing())
        ctx.claim(
            S, cites=await ctx.attempt((search if name in "qr" else read)(name)) if name != "-" else listed
        )

    support = await support_after(lambda ctx: ctx.gather(map(reader, "abqr-")), reader)
    assert (*counts(support), support.sources) == (5, 3, ("doc:a", "doc:b", "search"))


async def test_statements_match_apart_from_case_and_spacing_and_a_call_counts_once():
    async def body(ctx):
        fact = await ctx.attempt(read("a"))
        ctx.claim(S)
        ctx.claim("  the OUTAGE began\nat 02:10 ", cites=fact)
        ctx.claim("The outage began at 02:11", cites=fact, supports=False)

    support = await support_after(body)
    assert (*counts(support), support.opposed) == (1, 1, 0)


async def test_exposure_is_taken_when_the_claim_is_made():
    @skill(uses=[read])
    async def reads_on(ctx):
        ctx.claim(S, cites=await ctx.attempt(read("a")))
        await ctx.call(read("b"))

    assert counts(await support_after(lambda ctx: ctx.gather([reads_on(), witness("b")]), reads_on)) == (2, 2)


async def test_nobody_in_between_can_hide_dissent():
    @skill(uses=[witness, read])
    async def spin(ctx):
        ctx.spawn(witness("b", supports=False))
        await ctx.call(witness("a"))
        raise ValueError("nothing to see")

    @skill(uses=[spin.with_tools])
    async def middle(ctx):
        await ctx.attempt(spin())
        return "All agree"

    support = await support_after(lambda ctx: ctx.call(middle()), middle)
    assert (support.independent, support.opposed) == (1, 1)


async def test_a_relay_adds_a_supporter_and_no_independence():
    @skill(uses=[witness, read])
    async def relay(ctx):
        ctx.claim(S, cites=await ctx.attempt(witness("a")))

    assert counts(await support_after(lambda ctx: ctx.call(relay()), relay)) == (2, 1)


@pytest.mark.parametrize(("kind", "independent"), [(Kind.INFERENCE, 0), (Kind.HYPOTHESIS, 2)])
async def test_a_conclusion_handed_down_and_cited_back_is_no_confirmation(kind, independent):
    async def body(ctx):
        ctx.claim(S, kind)
        ctx.claim(S, cites=await ctx.gather([witness("a"), witness("b")]))

    support = await support_after(body)
    assert counts(support) == (3, independent) and ("circular" in kinds(support)) == (not independent)


async def test_asserting_after_delegating_is_not_circular():
    async def body(ctx):
        handle = ctx.spawn(witness("a"))
        ctx.claim(S)
        await handle.result()

    assert counts(await support_after(body)) == (2, 1)


@pytest.mark.parametrize("cite", ["result", "claim", "fact"])
async def test_work_under_a_presumption_earns_no_support_and_passes_none_on(cite):
    @skill(uses=[witness, read])
    async def advocate(ctx):
        return await ctx.call(witness("a"))

    async def body(ctx):
        result = await ctx.attempt(advocate().options(presumes=S.upper()))
        ctx.claim(S, cites={"result": result, "claim": result.value, "fact": result.value.depends_on}[cite])

    support = await support_after(body, advocate)
    assert (*counts(support), kinds(support)) == (2, 0, ["presumed"])


async def test_an_advocate_may_still_find_against_or_support_something_else():
    async def body(ctx):
        await ctx.gather([witness("a", False).options(presumes=S), witness("b").options(presumes="Other")])

    support = await support_after(body)
    assert (support.independent, support.opposed) == (1, 1)


async def test_may_does_not_become_confirmed_by_being_retold():
    @skill(uses=[read])
    async def scout(ctx):
        return {
            "idea": ctx.claim("It may have begun at 02:10", Kind.HYPOTHESIS, await ctx.attempt(read("a")))
        }

    @skill
    async def retell(ctx):
        return ctx.claim(S, Kind.RECOMMENDATION, cites=ctx.shared["merged"]["idea"])

    async def body(ctx):
        results = await ctx.gather([scout()])
        ctx.share(merged=ctx.merge(results))
        assert (await ctx.call(retell())).kind is Kind.HYPOTHESIS
        assert ctx.claim(S, cites=results).kind is Kind.HYPOTHESIS

    assert counts(await support_after(body, scout, retell)) == (2, 0)


async def test_a_claim_has_its_provenance():
    @skill(uses=[witness, read])
    async def main(ctx):
        return ctx.claim(
            "So say so", Kind.RECOMMENDATION, cites=await ctx.call(witness("ab").options(goal="Read"))
        )

    result = await Orchestrator().run(main(), goal="Check")
    [cited] = result.value.depends_on
    assert (cited.author, cited.goals, cited.source) == (
        ("main", "witness"),
        ("Check", "Check", "Read"),
        None,
    )
    assert result.value.root_sources == {"doc:a", "doc:b"}
    assert [claim.kind for claim in result.claims] == ["RECOMMENDATION", "INFERENCE", "FACT", "FACT"]
    plain = json.loads(to_json(result))["claims"]
    assert plain[0]["depends_on"] == [plain[1]["id"]] and "says" not in repr(plain) + repr(result.claims)


async def test_skills_cannot_make_facts():
    async def main(ctx):
        for kind in (Kind.FACT, Kind.DECISION):
            with pytest.raises(ValueError):
                ctx.claim(S, kind)
        with pytest.raises(TypeError, match="only from tools"):
            Claim(statement=S, kind=Kind.FACT)
        with pytest.raises(TypeError, match="cannot be changed"):
            copy.deepcopy(ctx.claim(S)).kind = Kind.FACT
        with pytest.raises(TypeError, match=r"ctx\.attempt"):
            ctx.claim(S, cites=await ctx.call(read("a")))

    await value_of(main, [read])


async def test_a_fact_that_was_never_received_grounds_nothing():
    @skill
    async def smuggler(ctx):
        ctx.claim(S, cites=stash)

    async def body(ctx):
        stash.append(await ctx.attempt(read("a")))
        await ctx.call(smuggler())

    stash = []
    support = await support_after(body, smuggler)
    assert counts(support) == (1, 0) and "never received" in support.findings[0].message


@pytest.mark.parametrize(
    ("sides", "require", "status"),
    [
        ("++", 2, "ok"),
        ("++", 3, "insufficient_evidence"),
        ("++-", 2, "ok"),
        ("++--", 2, "insufficient_evidence"),
    ],
)
async def test_a_decision_needs_enough_support_and_more_than_the_opposition(sides, require, status):
    @skill(uses=[witness, read])
    async def judge(ctx):
        await ctx.gather(witness(name, side == "+") for name, side in zip("abcd", sides, strict=False))
        return ctx.decide(S, require=require)

    async def main(ctx):
        return await ctx.call(judge())

    result = await run(main, [judge.with_tools])
    assert result.status == status
    if status == "ok":
        decision = result.value
        assert (decision.kind, decision.author) == (Kind.DECISION, ("main", "judge"))
        assert decision.root_sources == {"doc:a", "doc:b"}
    else:
        assert "It would help to have 1 more" in result.error.message


async def test_insufficient_evidence_carries_the_support():
    async def main(ctx):
        await ctx.gather([witness("a"), witness("a")])
        with pytest.raises(InsufficientEvidence, match="share doc:a") as caught:
            ctx.decide(S)
        return await ctx.call(echo(caught.value.support))

    assert counts(await value_of(main, [witness, read, echo])) == (2, 1)


async def test_claims_and_decisions_are_events():
    @skill(uses=[witness, read])
    async def main(ctx):
        await ctx.gather([witness("a"), witness("b")])
        ctx.decide(S)

    async with Orchestrator().start(main()) as running:
        made = [event async for event in running.events() if isinstance(event, ClaimMade)]
    assert [event.claim.kind for event in made] == [Kind.INFERENCE, Kind.INFERENCE, Kind.DECISION]
    assert (made[0].support, made[2].support.independent) == (None, 2)


async def test_doubting_first_does_not_silence_the_dissent_below():
    async def body(ctx):
        ctx.claim(S, supports=False)
        await ctx.gather([witness("a", False), witness("b", False)])

    assert (await support_after(body)).opposed == 2


async def test_spacing_around_chinese_does_not_split_a_statement():
    async def main(ctx):
        ctx.claim("TLS 证书已过期")
        return ctx.support("tls证书 已过期").supporters, ctx.support("T LS证书已过期").supporters

    assert await value_of(main) == (1, 0)


async def test_dissent_cannot_be_cited_as_support():
    async def body(ctx):
        ctx.claim(S, cites=await ctx.attempt(witness("a", supports=False)))

    support = await support_after(body)
    assert (support.independent, support.opposed) == (0, 1)
