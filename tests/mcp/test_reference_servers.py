"""The servers that the protocol's authors publish."""

import subprocess

import pytest

from orchestrator import Call, File, MCPServer, MiniAgent, Orchestrator, Policy
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.services.process import require

pytestmark = pytest.mark.service


async def test_an_agent_converts_a_time():
    server = MCPServer("time", require("mcp-server-time"), ["--local-timezone", "UTC"])
    wish = call_tool("time_convert_time", source_timezone="UTC", time="01:00", target_timezone="Asia/Tokyo")
    model = ScriptedModel([wish, say("Ten")])
    (await Orchestrator(model=model).run(MiniAgent("Convert it", [server]))).unwrap()
    answer = model.requests[1].messages[-1].text
    assert answer.startswith('FACT from "time.convert_time"') and "T10:00:00+09:00" in answer


async def test_git_reads_and_writes_under_policy(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").write_text("Notes")
    server = MCPServer("git", require("mcp-server-git"), ["--repository", tmp_path])
    async with Orchestrator([server], policy=Policy(deny="git.git_commit")) as app:
        (await app.run(Call("git.git_add", repo_path=tmp_path, files=["notes.txt"]))).unwrap()
        denied = await app.run(Call("git.git_commit", repo_path=tmp_path, message="Notes"))
        status = await app.run(Call("git.git_status", repo_path=tmp_path))
    assert denied.error.rule == "denied" and "new file:   notes.txt" in status.unwrap()


async def test_a_node_server_gives_facts_and_what_was_written_is_none(tmp_path):
    (tmp_path / "old.txt").write_text("Old")
    program = require("mcp-server-filesystem")
    server = MCPServer("fs", program, [tmp_path], trusted=True, sources={"*_file": "file:{path}"})
    old, new = (str(tmp_path / name) for name in ("old.txt", "new.txt"))
    reads = [call_tool("fs_read_text_file", path=path) for path in (old, new)]
    model = ScriptedModel([call_tool("fs_write_file", path=new, content="New"), *reads, say("Done")])
    (await Orchestrator(model=model).run(MiniAgent("Copy", [server]))).unwrap()
    first, second = (request.messages[-1].text for request in model.requests[2:])
    assert first.startswith(f'FACT from "file:{old}"') and "Old" in first
    assert second.startswith("INFERENCE") and "New" in second


async def test_a_node_servers_picture_is_one_file_though_it_is_sent_twice(tmp_path):
    (tmp_path / "cat.png").write_bytes(b"\x89PNG")
    server = MCPServer("fs", require("mcp-server-filesystem"), [tmp_path])
    result = await Orchestrator([server]).run(Call("fs.read_media_file", path=tmp_path / "cat.png"))
    assert result.unwrap() == {"content": [File(b"\x89PNG", "image/png")]}
