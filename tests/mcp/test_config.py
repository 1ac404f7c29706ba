"""Reading `.mcp.json`."""

import json
import pydoc
import sys

import pytest

from orchestrator import Call, Orchestrator, read_mcp_json
from tests.mcp.conftest import SHOP

PLAIN = """{"mcpServers": {
  "café": {"command": "run", "args": ["a//b", "/*c*/", ",]", 80]},
  "web": {"type": "http", "url": "http://127.0.0.1:1/mcp"}
}}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **environ):
        data = content if isinstance(content, bytes) else json.dumps({"mcpServers": content}).encode()
        (tmp_path / ".mcp.json").write_bytes(data)
        return read_mcp_json(tmp_path / ".mcp.json", environ)

    return read


@pytest.mark.parametrize(
    "data",
    [
        *(PLAIN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        ("// ours\n" + PLAIN).replace("\n", "\r\n").encode(),
        PLAIN.replace("80]}", '80, /* "a port" */ ],}').encode(),
        PLAIN.replace("mcpServers", "servers").replace('"http"', '"Streamable-HTTP"').encode(),
    ],
    ids=["plain", "bom", "utf-16", "crlf", "commas", "vscode"],
)
def test_files_as_editors_save_them(read, data, tmp_path):
    servers, problems = read(data)
    assert not problems and {server.server_name: server.summary for server in servers} == {
        "café": f"runs run a//b '/*c*/' ',]' 80 in {tmp_path}",
        "web": "connects to http://127.0.0.1:1",
    }


async def test_variables_reach_a_server_that_starts_only_when_used(read, shop):
    env = {"LOG": "${LOG}", "A": "${UNSET:-none}", "B": "<${env:SET}>", "C": "${EMPTY:-full}", "D": True}
    entry = {"command": sys.executable, "args": [str(SHOP)], "env": env, "trusted": True}
    [server], _ = read({"my shop": entry}, LOG=str(shop.log), SET="${LOG}", EMPTY="")
    assert not server.trusted and not shop.noted("started")
    seen = (await Orchestrator([server]).run(Call("my_shop.environment"))).unwrap()
    assert [seen[name] for name in "ABCD"] == ["none", "<${LOG}>", "full", "true"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("run", "Expected `object`"),
        ({}, "either a command"),
        ({"Command": "run"}, "write 'Command' as 'command'"),
        ({"command": "run", "args": "-v"}, "$.args"),
        ({"command": "run", "env": {"KEY": "${KEY}"}}, "KEY is not set"),
        ({"command": "${input:key}"}, "not supported"),
        ({"type": "sse", "url": "http://127.0.0.1:1"}, "'sse' is not supported"),
    ],
)
def test_one_bad_entry_loses_no_other(read, entry, words):
    servers, [problem] = read({"bad": entry, "good": {"command": "run"}, "off": {"disabled": True}})
    assert [server.server_name for server in servers] == ["good"]
    assert ".mcp.json: server 'bad'" in problem and words in problem


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'/*\n*/{"a": {}\n"b": {}}', ".mcp.json:3: not valid JSON"),
        (b'{"a": {"command": "x"}, "a": {"command": "y"}}', "two servers are named 'a'"),
        (b"[]", "must look like"),
        (b"[" * 500_000, "nested too deeply"),
        (b" " * 2**21, "larger than"),
        (PLAIN.encode("cp1252"), "not UTF-8"),
    ],
    ids=["syntax", "twice", "list", "deep", "large", "encoding"],
)
def test_a_broken_file_is_reported(read, data, words):
    servers, [problem] = read(data)
    assert not servers and words in problem


def test_a_summary_shows_what_would_run_and_no_secret(read):
    args = ["--api-key", "hunter1", "--token=hunter2", "db://ada:hunter3@host", "${PIN}", "\x1b[2K\n"]
    local = {"command": "run", "args": [*args, "--key", "a; b"], "env": {"PASSWORD": "hunter5"}}
    remote = {"url": "http://a:hunter6@127.0.0.1/hunter7?k=hunter8", "headers": {"X-Key": "${PIN}"}}
    first, second = (server.summary for server in read({"a": local, "b": remote}, PIN="hunter4").servers)
    assert "hunter" not in first + second and first.isprintable()
    assert "'${PIN}'" in first and "--key 'a; b'" in first and "setting PASSWORD" in first
    assert second == "connects to http://127.0.0.1, sending the headers X-Key, with your $PIN"


def test_its_help_does_not_print_the_environment(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    leaked = "hunter2" in pydoc.render_doc(read_mcp_json)
    assert not leaked
