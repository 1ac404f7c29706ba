"""What the shell's files and grep's lines are worth as evidence."""

import asyncio
import os
import shutil
import subprocess
import sys
from textwrap import fill

import pytest

from orchestrator import Call, Kind, MiniAgent, Orchestrator, Policy, Workspace, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.workspace.kit import put, run

S = "It was DNS"


@tool
async def pause() -> None:
    pass


def kinds(result):
    result.unwrap()
    return {c.source.removeprefix("file:"): c.kind for c in result.claims if c.source not in (None, "pause")}


def in_turn(workspace, *steps):
    """Each step is a tool's name, and then its arguments."""

    @skill(uses=[*workspace, pause])
    async def main(ctx):
        for name, *arguments in steps:
            await ctx.call(getattr(workspace, name, pause)(*arguments))

    return main


def test_two_guesses_written_through_the_shell_count_for_nothing(workspace):
    @skill(uses=workspace)
    async def witness(ctx, name: str):
        shell = await ctx.attempt(workspace.bash(f"echo {S}, says {name} | tee {name}; cat {name}"))
        ctx.claim(S, cites=[shell, *await ctx.gather([workspace.read_file(name), workspace.grep("DNS")])])

    @skill(uses=[witness.with_tools])
    async def main(ctx):
        await ctx.gather(map(witness, "ab"))
        return ctx.support(S)

    support = run(main()).unwrap()
    assert (support.supporters, support.independent) == (2, 0)
    assert "main > witness > bash" in str(support) and "read_only" not in str(support)


@pytest.mark.parametrize("reader", ["read_file", "grep"])
@pytest.mark.parametrize(
    "command",
    [
        "echo DNS >> d/a",
        "echo DNS > d/a; touch -r old d/a",
        "echo DNS > b; touch -t 200001010000 b; mv b d/a",
        "cp -p old d/a",
        "mkdir e; echo DNS > e/a; rm -r d; mv e d",
        "echo DNS > d/a; exit 1",
    ],
)
def test_only_a_file_that_the_shell_changed_is_no_fact(root, workspace, command, reader):
    put(root / "d/a", "DNS"), put(root / "old", "DNS")
    reads = [("grep", "DNS")] if reader == "grep" else [(reader, "d/a"), (reader, "old")]
    main = in_turn(workspace, ("bash", f"cat old; {command}"), *reads)
    assert kinds(run(main())) == {"d/a": Kind.INFERENCE, "old": Kind.FACT}


def test_a_written_file_is_no_fact_after_its_folder_is_renamed(workspace):
    calls = ("write_file", "d/a", S), ("bash", "mv d e"), ("read_file", "e/a")
    assert kinds(run(in_turn(workspace, *calls)())) == {"e/a": Kind.INFERENCE}


def test_what_others_write_just_before_or_after_a_command_is_a_fact(root, workspace):
    @skill(uses=workspace)
    async def main(ctx):
        for number in range(10):
            put(root / f"before{number}", S)
            await ctx.call(workspace.bash(f"echo DNS > during{number}"))
            put(root / f"after{number}", S)
        await ctx.call(workspace.grep("DNS"))

    found = kinds(run(main()))
    assert len(found) == 30 and all((kind is Kind.FACT) != ("during" in name) for name, kind in found.items())


@pytest.mark.parametrize("moved", [False, True])
async def test_a_resume_knows_what_the_shell_wrote(root, moved):
    def app(folder):
        main = in_turn(
            Workspace(folder, sandbox=False), ("bash", "echo DNS > guess"), ("pause",), ("grep", "DNS")
        )
        return Orchestrator([main], store=root.parent / "runs.db", policy=Policy(approve=["pause"]))

    waiting = await app(root).run(Call("main"))
    put(root / "report", S)
    folder = shutil.copytree(root, root.parent / "copy") if moved else root
    await app(folder).approve(waiting.run_id, waiting.pending[0].id)
    assert kinds(await app(folder).resume(waiting.run_id)) == {"guess": Kind.INFERENCE, "report": Kind.FACT}


def crashing_app(root):
    main = in_turn(
        Workspace(root, sandbox=False), ("bash", "echo DNS > guess; kill -9 $PPID"), ("grep", "DNS")
    )
    return Orchestrator([main], store=os.path.join(root, "../runs.db"))


async def test_a_resume_knows_what_the_shell_wrote_as_the_process_died(root):
    code = f"from {__name__} import *; crashing_app({str(root)!r}).run_sync(Call('main'), run_id='r')"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    waiting = await crashing_app(root).resume("r")
    await crashing_app(root).answer("r", waiting.pending[0].id, "done")
    assert kinds(await crashing_app(root).resume("r"))["guess"] is Kind.INFERENCE


def test_a_model_sees_the_lines_of_each_file_under_their_own_label(root, workspace):
    put(root / "a: 1.log", "DNS is down\nfine\nDNS is up"), put(root / "b.md", S), put(root / ".env", "DNS=1")
    (root / "c.bin").write_bytes(b"\xff")
    calls = [call_tool("bash", command="echo DNS > guess"), call_tool("grep", pattern="DNS")]
    with ScriptedModel([*calls, say("Done")]) as model:
        Orchestrator(model=model).run_sync(MiniAgent("Look", list(workspace), name="scout")).unwrap()
    assert model.requests[-1].messages[-1].text.splitlines() == [
        *('FACT from "file:a: 1.log":', "|a: 1.log", "|1: DNS is down", "|3: DNS is up"),
        *('FACT from "file:b.md":', "|b.md", "|1: It was DNS"),
        *('INFERENCE by "scout", read back from "file:guess":', "|guess", "|1: DNS"),
        'LISTING from "scout > grep": "[Files not searched, being too large, unreadable or not UTF-8: 1]"',
    ]


def test_a_judge_may_quote_the_very_words_that_it_searched_for(root, workspace):
    put(root / "a", f"Root cause: {S}."), put(root / "b", "DNS is fine")
    with ScriptedModel([call_tool("grep", pattern=f"{S}|fine"), verdict("for", S)]) as model:
        result = Orchestrator(model=model).run_sync(MiniAgent("Judge", [workspace.grep], judges=S))
    assert result.unwrap().source == "file:a" and result.support(S).independent == 1


def test_files_that_share_the_matching_lines_stay_two_sources(root, workspace):
    licence = "Licensed under the usual terms. " * 8
    put(root / "a", f"{licence}\nThe resolver timed out"), put(root / "b", f"{licence}\nNo names resolved")

    @skill(uses=workspace)
    async def main(ctx):
        await ctx.call(workspace.grep("Licensed"))
        return await ctx.verify(S, map(workspace.read_file, "ab"))

    quotes = {"file:a": "The resolver timed out", "file:b": "No names resolved"}
    with ScriptedModel({name: [verdict("for", quote)] for name, quote in quotes.items()}) as model:
        assert Orchestrator(model=model).run_sync(main()).unwrap().independent == 2


def test_to_cite_a_search_is_to_cite_every_file_that_it_found(root, workspace):
    put(root / "a", S), put(root / "b", "DNS again")

    @skill(uses=workspace)
    async def main(ctx):
        await ctx.call(workspace.bash("echo DNS > guess"))
        ctx.claim(S, cites=await ctx.attempt(workspace.grep("DNS")))
        return ctx.decide(S, require=1).root_sources

    assert run(main()).unwrap() == {"file:a", "file:b"}


def test_lines_that_stand_apart_are_not_joined_in_the_fact(root, workspace):
    put(root / "a", "x one\nx two\nskipped\nx three")
    assert run(workspace.grep("x")).claims[0].statement == "x one\nx two\n[…]\nx three"


def test_grep_bounds_its_output_and_cuts_only_between_words(root, workspace):
    for number in range(30):
        put(root / f"{number}.txt", ("unsafe " * 1000 + "needle " + "unsafe " * 1000 + "\n") * 25)
    result = run(workspace.grep("needle"))
    assert len(result.unwrap()) < 30_000 and "[5 more lines match]" in result.unwrap()
    assert result.unwrap().endswith("[More files match. Narrow the search.]")
    assert {word for fact in result.claims for word in fact.document.split()} == {"…", "unsafe", "needle"}


BEFORE = "Shoppers could not pay at the largest store in town for most of an hour on Tuesday."
AFTER = "Engineers replaced a certificate before dawn, and orders were flowing again by breakfast."


def test_copies_are_found_by_what_surrounds_the_matching_lines_also_after_a_resume(root, workspace, tmp_path):
    for name, width in zip("abc", (30, 45, 60), strict=True):
        report = fill(f"{BEFORE} {S.replace(' ', '_')}, we found. {AFTER}", width).replace("_", " ")
        put(root / name, f"Header {name}\n{report}\npassword=hunter2hunter2")
    put(root / "d", f"My own pager woke me.\n{S}.\nI went back to bed.")

    @skill(uses=workspace)
    async def main(ctx):
        await ctx.call(workspace.grep(S))
        await ctx.ask_user("Go on?")
        return await ctx.verify(S)

    async def resumed():
        waiting = await Orchestrator([main], store=store).run(main())
        for name in "abcd":
            (root / name).unlink()
        app = Orchestrator([main], store=store, model=model)
        await app.answer(waiting.run_id, waiting.pending[0].id, "yes")
        return (await app.resume(waiting.run_id)).unwrap()

    store, model = str(tmp_path / "runs.db"), ScriptedModel([verdict("for", S)] * 4)
    support = asyncio.run(resumed())
    assert (support.supporters, support.independent) == (4, 2)
    shown = repr([request.messages for request in model.requests]) + repr(support.findings)
    assert "Shoppers" not in shown and "breakfast" not in shown
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())
    assert b"breakfast" in stored and b"hunter2" not in stored


def test_what_surrounds_a_match_cannot_be_quoted(root, workspace):
    put(root / "a", f"{BEFORE}\n{S}\n{AFTER}")
    model = ScriptedModel([call_tool("grep", pattern=S), *[verdict("for", AFTER)] * 5])
    result = Orchestrator(model=model).run_sync(MiniAgent("Judge", [workspace.grep], judges=S))
    assert result.support(S).independent == 0


def test_a_search_keeps_a_bounded_part_of_each_file(root, workspace):
    for number in range(20):
        put(root / str(number), ("filler " * 500 + "\nneedle\n") * 20)
    assert 0 < sum(len(fact.surroundings) for fact in run(workspace.grep("needle")).claims) < 230_000
