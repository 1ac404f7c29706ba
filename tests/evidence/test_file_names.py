"""A file is one source, wherever the process stands and however the path is spelt."""

import os
from pathlib import Path

import pytest

from orchestrator import Call, Kind, MiniAgent, Orchestrator, Policy, Workspace, skill, tool
from orchestrator.testing import ScriptedModel, call_tool, verdict
from tests.evidence.kit import S


@tool(source="file:{path}")
async def save(path: str, text: str) -> None:
    Path(path).write_text(text)


@tool(read_only=True, source="file:{path}")
async def load(path: str) -> str:
    return Path(path).read_text()


@tool
async def pause() -> None:
    pass


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home/sub").mkdir(parents=True)
    (tmp_path / "away").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "home")
    (tmp_path / "home/log").write_text(S)
    monkeypatch.chdir(tmp_path / "home")
    return tmp_path / "home"


def seen(result):
    result.unwrap()
    return [(claim.kind, claim.source) for claim in result.claims if claim.tool[-1] != "pause"]


@pytest.mark.parametrize("built_in", [False, True])
async def test_a_run_that_is_resumed_from_another_folder_knows_its_files(home, built_in):
    workspace = Workspace(home)
    write, read = (workspace.write_file, workspace.read_file) if built_in else (save, load)

    @skill(uses=[write, read, pause])
    async def main(ctx):
        await ctx.call(read("log"))
        await ctx.call(write("guess", S))
        await ctx.call(pause())
        await ctx.gather(read(str(home / name)) for name in ("log", "guess"))

    def app():
        return Orchestrator([main], store=home.parent / "runs.db", policy=Policy(approve=["pause"]))

    waiting = await app().run(main())
    os.chdir(home.parent / "away")
    await app().approve(waiting.run_id, waiting.pending[0].id)
    found = seen(await app().resume(waiting.run_id))
    assert set(found) == {(Kind.FACT, "file:log"), (Kind.INFERENCE, "file:guess")}


@pytest.mark.parametrize(
    ("path", "kind", "source"),
    [
        ("../guess", Kind.INFERENCE, "file:guess"),
        ("{home}/guess", Kind.INFERENCE, "file:guess"),
        ("{home}/../link/guess", Kind.INFERENCE, "file:guess"),
        ("{home}/sub/later", Kind.INFERENCE, "file:sub/later"),
        ("later", Kind.INFERENCE, "file:sub/later"),
        ("../log", Kind.FACT, "file:log"),
        ("../../link/log", Kind.FACT, "file:log"),
    ],
)
async def test_changing_folder_or_following_a_link_makes_no_new_source(home, path, kind, source):
    @skill(uses=[save, load])
    async def main(ctx):
        await ctx.call(save("guess", S))
        os.chdir("sub")
        await ctx.call(save("later", S))
        await ctx.call(load(path.format(home=home)))

    assert seen(await Orchestrator().run(main()))[-1] == (kind, source)


@tool(read_only=True, source="{path}")
async def load_bare(path: str) -> str:
    return Path(path).read_text()


@tool(read_only=True, source="{uri}")
async def load_uri(uri: str) -> str:
    return S


@pytest.mark.parametrize("start", ["home", "away", "."])
@pytest.mark.parametrize("first", range(4))
async def test_a_short_file_is_one_source_through_every_tool(home, start, first):
    workspace, file = Workspace(home), home / "a note"
    file.write_text(S)
    os.chdir(home.parent / start)
    path = os.path.relpath(file)
    calls = [workspace.read_file("a note"), load(path), load_bare(path), load_uri(file.as_uri())]

    @skill(uses=[workspace.read_file, load, load_bare, load_uri])
    async def main(ctx):
        for call in calls[first:] + calls[:first]:
            await ctx.call(call)

    [(kind, name)] = set(seen(await Orchestrator().run(main())))
    assert kind is Kind.FACT
    assert name == ["file:a note", f"file:{file}" if start == "away" else f"file:{path}", path, name][first]


async def test_a_hard_link_is_the_same_source(home):
    (home / "twin").hardlink_to(home / "log")

    @skill(uses=[load])
    async def main(ctx):
        await ctx.gather(map(load, ["log", "twin"]))

    assert seen(await Orchestrator().run(main())) == [(Kind.FACT, "file:log")] * 2


async def test_files_of_one_name_in_two_workspaces_are_two_sources(home):
    (home.parent / "away/log").write_text("Another")
    here, there = Workspace(home), Workspace(home.parent / "away")

    @skill(uses=[there.read_file, here.write_file, load])
    async def main(ctx):
        await ctx.call(there.read_file("log"))
        await ctx.call(here.write_file("log", "A guess"))
        await ctx.gather([there.read_file("log"), load("log")])

    theirs, ours = (Kind.FACT, "file:log"), (Kind.INFERENCE, f"file:{home}/log")
    assert seen(await Orchestrator().run(main())) == [theirs, theirs, ours]


@pytest.mark.parametrize("built_in", [False, True])
async def test_a_project_that_was_moved_before_a_resume_keeps_its_sources(home, built_in):
    def app():
        workspace = Workspace()
        write, read = (workspace.write_file, workspace.read_file) if built_in else (save, load)

        @skill(uses=[write, read, pause])
        async def main(ctx):
            await ctx.gather([read("log"), write("guess", S)])
            await ctx.call(pause())
            await ctx.gather([read("./log"), read("guess")])

        return Orchestrator([main], store=home.parent / "runs.db", policy=Policy(approve=["pause"]))

    waiting = await app().run(Call("main"))
    os.chdir(home.rename(home.parent / "moved"))
    await app().approve(waiting.run_id, waiting.pending[0].id)
    found = seen(await app().resume(waiting.run_id))
    assert set(found) == {(Kind.FACT, "file:log"), (Kind.INFERENCE, "file:guess")}


async def test_a_resume_remembers_which_file_a_workspace_elsewhere_had_named(home):
    os.chdir(home.parent / "away")
    workspace = Workspace(home)

    @skill(uses=[workspace.read_file, load, pause])
    async def main(ctx):
        await ctx.call(workspace.read_file("log"))
        await ctx.call(pause())
        await ctx.call(load(str(home / "log")))

    app = Orchestrator([main], store=home.parent / "runs.db", policy=Policy(approve=["pause"]))
    waiting = await app.run(main())
    await app.approve(waiting.run_id, waiting.pending[0].id)
    assert seen(await app.resume(waiting.run_id)) == [(Kind.FACT, "file:log")] * 2


async def test_a_judge_and_given_may_spell_the_path_otherwise(home):
    other = str(home.parent / "link/log")

    @skill(uses=[load])
    async def main(ctx):
        judged = await ctx.call(MiniAgent("Judge", [load], judges=S))
        return judged.source, ctx.support(S).independent, ctx.support(S, f"file:{other}").independent

    with ScriptedModel([call_tool(load, path="log"), verdict("for", S, source=other)]) as model:
        assert (await Orchestrator(model=model).run(main())).unwrap() == ("file:log", 1, 0)
