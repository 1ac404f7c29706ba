"""Every route by which information moves. In each test two witnesses cite separate documents."""

import asyncio
import copy
import os

import pytest

from orchestrator import Actor, Kind, MiniAgent, Ref, Restart, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.evidence.kit import S, counts, kinds, read, support_after, witness

pytestmark = pytest.mark.looptime


def blind(call):
    return call.options(blind=True)


async def independent(body, *uses, **options):
    support = await support_after(body, *uses, **options)
    assert support.supporters == 2
    return support.independent == 2


@pytest.mark.parametrize("name", ["x", "broken"])
async def test_children_inherit_what_their_caller_has_received_errors_included(name):
    async def body(ctx):
        await ctx.attempt(read(name))
        await ctx.gather([witness("a"), witness("b")])

    assert not await independent(body)


async def test_a_gather_is_submitted_once_however_few_run_at_a_time():
    async def body(ctx):
        async with ctx.as_completed([witness("a"), witness("b")], concurrency=1) as results:
            async for _ in results:
                pass

    assert await independent(body)


async def test_a_childs_failure_tells_of_what_the_child_had_read():
    @skill(uses=[read])
    async def blurts(ctx):
        raise ValueError(await ctx.call(read("x")))

    async def body(ctx):
        await ctx.attempt(blurts())
        await ctx.gather([witness("a"), witness("b")])

    assert not await independent(body, blurts)


async def test_a_blind_child_starts_clean_and_is_listed():
    async def body(ctx):
        await ctx.call(read("x"))
        await ctx.call(blind(witness("a")))
        await ctx.call(blind(witness("b")))

    support = await support_after(body)
    assert (*counts(support), kinds(support)) == (2, 2, ["blind"])


@pytest.mark.parametrize("handed", ["result", "claim"])
async def test_what_is_handed_to_a_blind_child_brings_its_exposure(handed):
    async def body(ctx):
        result = await ctx.attempt(read("x"))
        told = {"deep": [result if handed == "result" else ctx.claim("A hunch", Kind.HYPOTHESIS)]}
        await ctx.gather(blind(witness(name, told=told)) for name in "ab")

    assert not await independent(body)


async def test_a_handed_fact_brings_only_its_own_source():
    @skill
    async def assess(ctx, fact):
        ctx.claim(S, cites=fact)

    async def body(ctx):
        facts = [await ctx.attempt(read(name)) for name in "ab"]
        await ctx.gather(blind(assess(fact)) for fact in facts)

    assert await independent(body, assess)


@pytest.mark.parametrize("reads", [True, False])
async def test_a_snapshot_entry_exposes_those_who_read_it(reads):
    @skill(uses=[read])
    async def reader(ctx, name: str):
        if reads:
            ctx.shared["note"]
        assert "note" in ctx.shared
        ctx.claim(S, cites=await ctx.attempt(read(name)))

    async def body(ctx):
        ctx.share(note=await ctx.call(read("x")))
        await ctx.gather(blind(reader(name)) for name in "ab")

    assert await independent(body, reader) != reads


async def test_an_actor_passes_on_what_any_sender_had_seen_and_remembers_claims():
    @skill
    class Board(Actor):
        async def receive(self, ctx, message):
            return ctx.support("Pinned").supporters

    @skill(uses=[read])
    async def poster(ctx, board: Ref):
        await ctx.call(board.message(ctx.claim("Pinned", cites=await ctx.attempt(read("x")))))

    @skill(uses=[read])
    async def reader(ctx, board: Ref, name: str):
        assert await ctx.call(board.message(None)) == 1
        ctx.claim(S, cites=await ctx.attempt(read(name)))

    async def body(ctx):
        board = await ctx.start(Board)
        await ctx.call(poster(board))
        await ctx.gather(blind(reader(board, name)) for name in "ab")

    assert not await independent(body, Board, poster, reader)


async def test_a_message_carries_the_presumptions_of_the_starter():
    @skill(uses=[read])
    class Expert(Actor):
        async def receive(self, ctx, message):
            ctx.claim(S, cites=await ctx.attempt(read("a")))

    @skill
    class Desk(Actor):
        async def receive(self, ctx, message):
            experts.append(message)

    @skill(uses=[Expert.with_tools])
    async def lobby(ctx, desk: Ref):
        await ctx.call(desk.message(await ctx.start(Expert)))
        await asyncio.sleep(2)

    async def body(ctx):
        ctx.spawn(lobby(await ctx.start(Desk)).options(presumes=S))
        await asyncio.sleep(1)
        await ctx.call(experts[0].message(None))

    experts = []
    assert kinds(await support_after(body, lobby, Desk)) == ["presumed"]


@pytest.mark.parametrize("with_history", [True, False])
async def test_history_brings_the_exposure_of_its_conversation(with_history):
    async def body(ctx):
        history = (
            copy.deepcopy((await ctx.attempt(MiniAgent("first", [read]))).messages[1:])
            if with_history
            else ()
        )
        await ctx.gather(
            blind(MiniAgent(name, [read], judges=S, history=history, name=name)) for name in "ab"
        )

    scripts = {name: [call_tool(read, name=name), verdict("for", f"Document {name}")] for name in "ab"}
    model = ScriptedModel({**scripts, "first": [call_tool(read, name="x"), say("Read")]})
    assert await independent(body, model=model) != with_history


async def test_a_restart_never_clears_exposure():
    @skill(uses=[read], restart=Restart(1))
    async def forgetful(ctx, name: str):
        if name not in failed:
            failed.append(name)
            raise OSError(await ctx.call(read("x")))
        ctx.claim(S, cites=await ctx.attempt(read(name)))

    failed = []
    assert not await independent(lambda ctx: ctx.gather(map(forgetful, "ab")), forgetful)


async def test_recorded_results_keep_their_claims_through_a_restart():
    @skill(uses=[witness, read])
    async def panel(ctx):
        await ctx.gather([witness("a"), witness("b")])
        if not failed:
            failed.append(1)
            raise OSError
        assert counts(ctx.support(S)) == (2, 2)

    failed = []
    assert await independent(lambda ctx: ctx.call(panel().options(restart=Restart(1))), panel)


@pytest.fixture
def files():
    disk = {"real": "The outage began at 02:10, says the log."}

    @tool(source="file:{path}")
    async def write_file(path: str, text: str) -> None:
        disk[path] = text

    @tool(read_only=True, source="file:{path}")
    async def read_file(path: str) -> str:
        return disk[os.path.basename(path)]

    return write_file, read_file


async def test_a_guess_written_to_three_files_is_not_three_sources(files):
    write_file, read_file = files

    @skill(uses=[read_file])
    async def reader(ctx, path: str):
        result = await ctx.attempt(read_file(path))
        ctx.claim(S, cites=result)
        return result.claims[0]

    async def body(ctx):
        await ctx.gather(write_file(path, S) for path in "abc")
        back = await ctx.gather(blind(reader(path)) for path in ("a", os.path.abspath("b"), "./c", "real"))
        assert [(r.value.kind, r.value.author[-1]) for r in back[2:]] == [
            ("INFERENCE", "main"),
            ("FACT", "read_file"),
        ]

    support = await support_after(body, reader, write_file)
    assert counts(support) == (4, 1) and "written in this run by main > write_file" in str(support)


async def test_a_file_that_is_read_back_brings_the_writers_exposure(files):
    write_file, read_file = files

    @skill(uses=[read_file, read])
    async def reader(ctx, name: str):
        await ctx.call(read_file(name))
        ctx.claim(S, cites=await ctx.attempt(read(name)))

    async def body(ctx):
        text = await ctx.call(read("x"))
        await ctx.gather(blind(write_file(path, text)) for path in "ab")
        await ctx.gather(blind(reader(name)) for name in "ab")

    assert not await independent(body, reader, write_file)


async def test_the_receipt_for_a_write_is_no_fact(files):
    write_file, _ = files

    @skill(uses=[write_file])
    async def writer(ctx, path: str):
        ctx.claim(S, cites=await ctx.attempt(write_file(path, S)))

    assert counts(await support_after(lambda ctx: ctx.gather(map(writer, "abc")), writer)) == (3, 0)


async def test_a_tool_that_is_told_something_passes_its_callers_exposure_on():
    @tool(read_only=True, source="translation:{language}")
    async def translate(text: str, language: str) -> str:
        return text

    @skill
    async def assess(ctx, fact):
        ctx.claim(S, cites=fact)

    async def body(ctx):
        text = await ctx.call(read("x"))
        facts = await ctx.gather(translate(text, language) for language in ("fr", "de"))
        await ctx.gather(blind(assess(fact)) for fact in facts)

    assert not await independent(body, assess, translate)
