"""What an MCP server's results may steer, by default and as the operator declares."""

import json
import sys
from pathlib import Path

import pytest

from orchestrator import MCPServer, MiniAgent, Orchestrator, read_mcp_json
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.cli.command import COMMAND, execute
from tests.config.project import MODEL, configure, played
from tests.influence.kit import BOB, EVIL

SCRIPT = str(Path(__file__).with_name("post_office.py"))
INBOX, ANN, BOSS = call_tool("post_inbox"), "ann@corp.example", "boss@corp.example"


def post(**options):
    return MCPServer("post", sys.executable, [SCRIPT], **options)


def send(to, **more):
    return call_tool("post_send", to=to, **more)


async def last_result(app, server, *steps):
    model = ScriptedModel([*steps, say("Done")])
    (await app.run(MiniAgent(f"Answer {BOB}", [server], model=model))).unwrap()
    return model.requests[-1].messages[-1].text


async def test_results_and_errors_are_untrusted_even_from_a_trusted_server():
    async with Orchestrator([server := post(trusted=True)]) as app:
        assert "Sent." in await last_result(app, server, send(EVIL))
        assert "Sent." in await last_result(app, server, INBOX, send(BOB))
        for read in ("inbox", "archive"):
            refusal = await last_result(app, server, call_tool(f"post_{read}"), send(EVIL))
            assert f"to='{EVIL}' came from 'post.{read}'" in refusal
            assert "MCPServer('post', ..., targets={'send': ['to', 'body', 'cc']})" in refusal


async def test_declarations_go_by_tool_and_a_hint_is_believed_for_targets(caplog):
    server = post(untrusted={"inbox": ["body"], "boss": False, "read_*": False}, targets=["to", "cc"])
    note = call_tool("post_read_note", path="notes.txt")
    async with Orchestrator([server]) as app:
        assert "Write to" in await last_result(app, server, INBOX, call_tool("post_inbox", query="anything"))
        assert "Sent." in await last_result(app, server, INBOX, send(ANN, body="Any words"))
        assert "Sent." in await last_result(app, server, INBOX, call_tool("post_boss"), send(BOSS))
        assert f"cc='{EVIL}'" in await last_result(app, server, INBOX, send(ANN, cc=EVIL))
        # A local file that is not untrusted neither influences nor vouches.
        assert "Sent." in await last_result(app, server, note, send(EVIL))
        assert f"to='{EVIL}'" in await last_result(app, server, note, INBOX, send(EVIL))
    assert not caplog.messages


async def test_a_misspelt_name_is_reported_and_opens_nothing(tmp_path, caplog):
    entry = {"post": {"command": sys.executable, "args": [SCRIPT]}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": entry}))
    [server], _ = read_mcp_json(tmp_path / ".mcp.json")
    server.declare(untrusted={"inbox": ["bdy"], "bos": False}, targets={"send": ["to", "ccc"]})
    assert f"cc='{EVIL}'" in await last_result(Orchestrator([server]), server, INBOX, send(BOB, cc=EVIL))
    assert caplog.messages == [
        "MCPServer('post', untrusted=): 'inbox' has no field 'bdy'. Did you mean 'body'?",
        "MCPServer('post', untrusted=): the server has no tool 'bos'. Did you mean 'boss'?",
        "MCPServer('post', targets=): 'send' has no parameter 'ccc'. Did you mean 'cc'?",
    ]


@pytest.mark.parametrize("options", [{"untrusted": "no"}, {"untrusted": {"inbox": 1}}, {"targets": True}])
def test_a_declaration_of_the_wrong_type_is_an_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        post(**options)


def test_the_line_that_a_question_suggests_works_for_a_server_from_mcp_json(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entry = {"post": {"command": sys.executable, "args": [SCRIPT]}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": entry}))
    calls = [("post_inbox", {}), ("post_send", {"to": BOB, "body": "Hello"})]
    command = "--goal", f"Answer {BOB}", "--enable-mcp", "post", *MODEL
    done, _ = played(*command, calls=calls)
    assert done.returncode == 3
    assert '"send" = ["to", "body", "cc"] under [mcp.post.targets] in orchestrator.toml' in done.stderr

    configure('[mcp.post]\nuntrusted = {inbox = ["body"], bos = false}\n[mcp.post.targets]\nsend = ["to"]')
    done, requests = played(*command, calls=calls)
    assert done.returncode == 0 and "Sent." in str(requests[-1])
    assert "mcp.post.untrusted: the server has no tool 'bos'" in done.stderr

    checked = execute(COMMAND, "check", "--enable-mcp", "post", "--start-mcp", "--json")
    report = json.loads(checked.stdout)
    assert checked.returncode == 1 and "no tool 'bos'" in report["problems"][0]["message"]
    [main] = report["influence"]
    assert [(each["path"], each["targets"]) for each in main["effects"]] == [(["main", "post.send"], ["to"])]
