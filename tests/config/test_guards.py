"""Restrictions that must hold, or else be heard of, through the real command."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from orchestrator.cli.project.assemble import Setup, assemble
from tests.cli.command import COMMAND, PATIENCE, execute, run, started, write
from tests.config.project import MODEL, configure, found_server, played, skill_file, tools
from tests.mcp.conftest import SHOP, until

WAITING = """
    from orchestrator import Workspace
    shell = Workspace(".", sandbox=False).bash

    @skill(uses=[shell])
    async def wait(ctx: Context) -> str:
        return await ctx.call(shell("echo $$ > pid; for _ in {1..600}; do [ -e go ] || sleep .1; done"))
"""


def test_a_run_shows_a_clash():
    skill_file("deploy")
    skill_file("pdf", "name: deploy", folder="vendor")
    done, _ = played("deploy", "--skills", "vendor", *MODEL)
    assert "vendor/pdf/SKILL.md:3: Left out" in done.stderr


def test_protect_binds_bundled_files_without_any_grant(capsys):
    skill_file("a")
    write(".claude/skills/a/creds.json", "SECRET")
    configure('workspace.protect = ["creds.*", "secrts"]')
    with pytest.raises(PermissionError):
        assemble(Setup()).app.entry_points["a"].boundary.readable("creds.json")
    assert (
        capsys.readouterr().err
        == "Note: orchestrator.toml: workspace.protect: 'secrts' matches nothing yet.\n"
    )


@pytest.mark.parametrize("nohup", [False, True])
async def test_a_hangup_ends_subprocesses_unless_under_nohup(nohup):
    with started(*["nohup"] * nohup, COMMAND, "run", write("app.py", WAITING), "--json") as process:
        await until(lambda: Path("pid").exists() and Path("pid").read_text())
        process.send_signal(signal.SIGHUP)
        if nohup:
            Path("go").touch()
        assert json.loads(process.communicate(timeout=PATIENCE)[0])["status"] == (
            "ok" if nohup else "interrupted"
        )
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)


async def test_a_hangup_stops_the_mcp_command_in_good_order():
    skill_file("a")
    with started(COMMAND, "mcp", stdin=-1) as process:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=process.stdin, flush=True)
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE) == 0


def test_a_misspelt_tool_of_a_server_is_mentioned_once():
    server = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(str(SHOP))}]"
    configure(
        'policy.deny = "shop.dye"\nagent.tools = ["shop.pid", "shop.eco"]\n'
        f'[mcp.shop]\n{server}\nenv.LOG = "${{UNSET:-shop.log}}"'
    )
    done, _ = played("--goal", "Go", *MODEL, calls=[("shop_pid", {})])
    assert done.stderr.count("no tool 'shop.dye'. Did you mean 'shop.die'?") == 1
    assert done.stderr.count("agent.tools: the server has no tool 'shop.eco'") == 1
    assert Path("shop.log").exists()


def test_a_configuration_kept_elsewhere_takes_over_no_server_of_the_project():
    found_server()
    configure('agent.tools = "shop"\n[mcp.shop]\ntrusted = true', "home/o.toml")
    done = run("--goal", "Go", "--config", "home/o.toml")
    assert done.returncode == 2 and "home/.mcp.json has no such server" in done.stderr


def test_the_loaded_file_cannot_be_rewritten():
    before = write("app.py", "@skill\nasync def one(ctx): ...\n@skill\nasync def two(ctx): ...").read_text()
    calls = [("write_file", {"path": "app.py", "content": ""})]
    _, requests = played("app.py", "--goal", "Go", "--grant", "write_file", *MODEL, calls=calls)
    assert Path("app.py").read_text() == before and "never change it" in json.dumps(requests[1])


def test_a_server_that_is_left_out_cancels_no_grant():
    Path(".mcp.json").write_text('{"mcpServers": {"write_file": {"command": "none"}}}')
    assert [tool.name for tool in assemble(Setup(grants=("write_file",))).agent_tools] == ["write_file"]


def test_uses_reaches_a_granted_python_skill_but_no_tool_past_the_ceiling():
    write("app.py", "@tool\ndef wipe() -> None: ...\n@skill\nasync def one(ctx): ...")
    skill_file("a", "allowed-tools: Read\nmetadata:\n  uses: one wipe bash")
    _, [request] = played("app.py:a", "--grant", "*", *MODEL)
    assert tools(request) == {"read_file", "one"}


def test_denying_the_shell_and_the_bundled_reader_works_quietly():
    skill_file("a", "allowed-tools: Bash")
    write(".claude/skills/a/x.sh", "")
    configure('policy.deny = ["Bash", "read_skill_file"]\ngrants.a = "run_script"')
    done, [request] = played("a", *MODEL)
    assert not tools(request) and "Note" not in done.stderr
    assert execute(COMMAND, "check").returncode == 0


async def test_no_client_is_offered_a_denied_or_manual_skill():
    skill_file("open"), skill_file("denied"), skill_file("manual", "disable-model-invocation: true")
    configure('policy.deny = "denied"')
    async with Client(StdioServerParameters(command=COMMAND, args=["mcp"])) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["open", "collect_result"]
