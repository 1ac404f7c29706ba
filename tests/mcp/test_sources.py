"""A tool's url, uri or path names its source, with no configuration."""

import sys
from pathlib import Path

import pytest

from orchestrator import Call, Kind, MCPServer, Orchestrator, Workspace, skill
from tests.services.process import require

FACT, GUESS = Kind.FACT, Kind.INFERENCE


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.md").write_text("Notes")


@pytest.fixture
def library():
    return MCPServer("lib", sys.executable, [Path(__file__).with_name("library.py")])


async def check(uses, *steps):
    """Each step is a call, with the kind and source of what it gives."""

    @skill(uses=uses)
    async def main(ctx):
        for call, *_ in steps:
            await ctx.call(call)

    result = await Orchestrator().run(main())
    result.unwrap()
    assert [(claim.kind, claim.source) for claim in result.claims] == [step[1:] for step in steps]


async def test_tools_without_hints_give_facts_from_their_urls_until_one_writes_there(library):
    a, b = "https://example.com/a", "https://example.com/b"
    await check(
        [library],
        (Call("lib.fetch", url=a, max_length=100, raw=True), FACT, a),
        (Call("lib.fetch", url=f"{a}/#top", max_length=900), FACT, a),
        (Call("lib.scrape", url=a, prompt="When?"), FACT, a),
        (Call("lib.request", url=a, method="GET", headers={"Accept": "text/html"}), FACT, a),
        (Call("lib.page", url=b, format="html"), FACT, b),
        (Call("lib.publish", url=b, body="A guess"), GUESS, b),
        (Call("lib.page", url=b), GUESS, b),
        (Call("lib.page", url=a), FACT, a),
    )


async def test_a_path_in_a_repository_is_no_local_file(library):
    files, place = Workspace(), {"owner": "ada", "path": "notes.md"}
    await check(
        [library, files.read_file],
        (Call("lib.contents", repo="one", **place), FACT, "lib:ada/one/notes.md"),
        (Call("lib.commit", repo="one", content="A guess", **place), GUESS, "lib:ada/one/notes.md"),
        (Call("lib.contents", repo="one", ref="main", **place), GUESS, "lib:ada/one/notes.md"),
        (Call("lib.contents", repo="two", ref="main", **place), FACT, "lib:ada/two/notes.md"),
        (files.read_file("notes.md"), FACT, "file:notes.md"),
    )


async def test_a_path_that_names_no_file_here_belongs_to_its_server(library):
    await check(
        [library],
        (Call("lib.wiki", path="Home"), FACT, "lib:Home"),
        (Call("lib.wiki", path="/tmp"), FACT, "lib:tmp"),
        (Call("lib.wiki", path="Ideas", text="A guess"), GUESS, "lib:Ideas"),
        (Call("lib.wiki", path="/Ideas/"), GUESS, "lib:Ideas"),
    )


async def test_a_uri_names_a_local_file_or_a_resource_of_that_server(library, tmp_path):
    uri = (tmp_path / "notes.md").as_uri()
    await check(
        [library],
        (Call("lib.show", uri=uri), FACT, "file:notes.md"),
        (Call("lib.read_resource", uri=uri), FACT, "file:notes.md"),
        (Call("lib.show", uri="memo://1"), FACT, "lib.read_resource:memo://1"),
    )


@pytest.mark.service
@pytest.mark.parametrize("trusted", [False, True])
async def test_the_reference_file_server_shares_its_sources_with_read_file(tmp_path, trusted):
    (docs := tmp_path / "docs").mkdir()
    (docs / "a").write_text("A"), (docs / "b").write_text("B")
    server, files = MCPServer("fs", require("mcp-server-filesystem"), [docs], trusted=trusted), Workspace()
    a, b, c, d = (str(docs / name) for name in "abcd")
    await check(
        [server, files.read_file],
        (Call("fs.read_text_file", path=a), FACT, "file:docs/a"),
        (Call("fs.read_text_file", path="b", head=1), FACT, "file:docs/b"),
        (Call("fs.write_file", path=c, content="A guess"), GUESS, "file:docs/c"),
        (Call("fs.read_text_file", path=c), GUESS, "file:docs/c"),
        (Call("fs.read_multiple_files", paths=[a, b]), FACT, "fs.read_multiple_files"),
        (Call("fs.read_multiple_files", paths=[a, c]), GUESS, "fs.read_multiple_files"),
        (Call("fs.move_file", source=c, destination=d), FACT, "fs.move_file"),
        (files.read_file("docs/d"), GUESS, "file:docs/d"),
        (Call("fs.write_file", path="e", content="A guess"), GUESS, "fs:e"),
        (Call("fs.read_text_file", path="e"), GUESS, "file:docs/e"),
        (files.read_file("docs/a"), FACT, "file:docs/a"),
    )
