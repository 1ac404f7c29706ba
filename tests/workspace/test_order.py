"""The writes and commands of one model turn do not race."""

import asyncio
import sys

import pytest

from orchestrator import Limits, MCPServer, MiniAgent, Orchestrator, Policy, Workspace, tool
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.workspace.kit import put

READ = call_tool("read_file", path="a.txt")
SERVER = """
import asyncio, pathlib, sys
from mcp.server.mcpserver import MCPServer

server, file = MCPServer("notes"), pathlib.Path(sys.argv[1])

@server.tool()
async def append(text: str, delay: float) -> None:
    before = file.read_text()
    await asyncio.sleep(delay)
    file.write_text(before + text)

@server.tool()
def read_all() -> str:
    return file.read_text()

server.run()
"""


def bash(command):
    return call_tool("bash", command=command)


def edit(old, new):
    return call_tool("edit_file", path="a.txt", old_string=old, new_string=new)


def app_for(*calls, approve=()):
    model = ScriptedModel([list(calls), say("Done")])
    return Orchestrator(model=model, store=":memory:", policy=Policy(approve=approve))


def answers(result):
    return [message.text for message in result.messages[2:-1]]


async def test_writes_and_commands_run_in_the_order_asked_and_reads_see_what_came_before(root, workspace):
    put(root / "a.txt", "zero")
    calls = [READ, bash("sleep 0.1; echo one > a.txt"), edit("one", "two"), edit("two", "three")]
    after = [READ, call_tool("grep", pattern="three"), bash("cat a.txt; rm a.txt")]
    result = await app_for(*calls, *after).run(MiniAgent("Go", workspace))
    assert "zero" in answers(result)[0] and all("three" in text for text in answers(result)[4:])
    assert not (root / "a.txt").exists()


async def test_a_refused_call_does_not_let_the_next_one_overtake(root, workspace):
    calls = bash("sleep 0.1; echo one > a.txt"), call_tool("bash"), edit("one", "two")
    await app_for(*calls).run(MiniAgent("Go", workspace))
    assert (root / "a.txt").read_text() == "two\n"


async def test_reads_spawns_and_other_tools_stay_parallel():
    readers, others = asyncio.Barrier(2), asyncio.Barrier(3)

    @tool(source="file:{path}")
    async def save(path: str) -> None:
        await others.wait()

    @tool(read_only=True, source="file:{path}")
    async def load(path: str) -> None:
        await readers.wait()

    @tool
    async def ring(who: str) -> None:
        await others.wait()

    turn = [call_tool(save, path="a"), call_tool(load, path="a"), call_tool(load, path="b")]
    turn += [call_tool(ring, who="Ann"), call_tool("spawn_agent", goal="Ring", name="helper")]
    model = ScriptedModel({"agent": [turn, say("Done")], "helper": [call_tool(ring, who="Bob"), say("Rung")]})
    agent = MiniAgent("Go", [save, load, ring], can_spawn=True)
    assert (await Orchestrator(model=model, limits=Limits(timeout=10)).run(agent)).unwrap() == "Done"


async def test_all_held_calls_are_shown_at_once_and_run_in_order_however_they_are_approved(root, workspace):
    file = put(root / "a.txt", "one\n")
    calls = edit("one", "two"), bash("echo end >> a.txt"), edit("two\nend", "three"), READ
    app = app_for(*calls, approve="edit_file")
    first, second = (await app.run(MiniAgent("Go", workspace), run_id="r")).pending
    await app.approve("r", second.id)
    assert [item.id for item in (await app.resume("r", call=MiniAgent("Go", workspace))).pending] == [
        first.id
    ]
    assert file.read_text() == "one\n"
    await app.approve("r", first.id)
    result = await app.resume("r", call=MiniAgent("Go", workspace))
    assert file.read_text() == "three\n" and "three" in answers(result)[3]


async def test_the_calls_behind_a_rejected_one_still_run(root, workspace):
    file = put(root / "a.txt", "one\n")
    app = app_for(bash("rm a.txt"), edit("one", "two"), approve="bash")
    [held] = (await app.run(MiniAgent("Go", workspace), run_id="r")).pending
    await app.reject("r", held.id)
    assert (await app.resume("r", call=MiniAgent("Go", workspace))).status == "ok"
    assert file.read_text() == "two\n"


async def test_the_timeout_of_a_command_starts_when_its_turn_comes(root):
    calls = bash("sleep 5"), bash("echo done")
    slow, queued = answers(
        await app_for(*calls).run(MiniAgent("Go", Workspace(root, timeout=0.5, sandbox=False)))
    )
    assert "stopped after 0.5 s" in slow and queued.startswith("LISTING") and "done" in queued


async def test_a_run_that_times_out_starts_none_of_the_queued_calls(root, workspace):
    app = app_for(bash("sleep 5"), call_tool("write_file", path="a.txt", content="late"))
    result = await app.run(MiniAgent("Go", workspace), limits=Limits(timeout=0.2))
    assert result.status == "timed_out" and not (root / "a.txt").exists()


async def test_the_edits_of_agents_that_work_on_one_file_all_land(root, workspace):
    names = [f"<{n}>" for n in range(8)]
    file = put(root / "a.txt", "".join(names))
    scripts = {name: [edit(name, "."), say("Done")] for name in names}
    scripts["lead"] = [[call_tool("spawn_agent", goal=name) for name in names], say("Done")]
    lead = MiniAgent("Go", workspace, name="lead", can_spawn=True)
    await Orchestrator(model=ScriptedModel(scripts)).run(lead)
    assert file.read_text() == "." * 8


@pytest.mark.slow
async def test_the_writes_of_a_local_mcp_server_keep_their_place_even_when_held(root, workspace):
    file = put(root / "a.txt", "")
    notes = MCPServer("notes", command=sys.executable, args=["-c", SERVER, str(file)])
    appends = [call_tool("notes_append", text=text, delay=delay) for text, delay in (("a", 0.2), ("b", 0))]
    app = app_for(*appends, edit("ab", "abc"), call_tool("notes_read_all"), approve="notes.append")
    async with app:
        for held in (await app.run(MiniAgent("Go", [notes, workspace]), run_id="r")).pending:
            await app.approve("r", held.id)
        result = await app.resume("r", call=MiniAgent("Go", [notes, workspace]))
    assert "abc" in answers(result)[3]
