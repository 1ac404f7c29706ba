"""The real command in a project: from a subfolder, with other programs' rules, and with piped input."""

import json
import subprocess
from pathlib import Path

import pytest

from orchestrator import Context, Limits, Orchestrator, Policy, skill, tool
from orchestrator.cli.advice import in_command_terms
from tests.cli.command import COMMAND, PATIENCE, environment, execute, write
from tests.config.project import MODEL, configure, played, skill_file, tools
from tests.models.server import Reply, ScriptedServer


def put(name, text=""):
    return write(name, text, prelude="")


def command(server, *arguments, input=None):
    return execute(COMMAND, *arguments, input=input, encoding=None, ANTHROPIC_BASE_URL=server.url)


def approve_and_resume(server, held):
    result = json.loads(held.stdout)
    assert command(server, "approve", result["run_id"], result["pending"][0]["id"]).returncode == 0
    return command(server, "resume", result["run_id"])


def calling(name, **arguments):
    return Reply(calls=[(name, json.dumps(arguments))])


@pytest.mark.parametrize("folder", ["src", "src/vault"])
def test_the_projects_rules_skills_and_store_hold_in_a_subfolder(monkeypatch, folder):
    root = Path.cwd()
    put(".git/HEAD"), put("src/vault/a.txt", "SECRET"), skill_file("notes")
    configure('workspace.protect = "src/vault"\npolicy.deny = "grep"')
    monkeypatch.chdir(folder)
    read = [("read_file", {"path": str(root / "src/vault/a.txt")})]
    _, requests = played("--goal", "Go", *MODEL, calls=read)
    assert "notes" in tools(requests[0]) and "grep" not in tools(requests[0])
    assert "is protected" in json.dumps(requests[1]) and "SECRET" not in json.dumps(requests)
    assert (root / ".orchestrator/runs.db").exists() and not Path(".orchestrator").exists()
    assert "main" in execute(COMMAND, "runs").stdout


def test_the_search_for_a_configuration_ends_at_the_repositorys_root(monkeypatch):
    configure('policy.deny = "grep"'), put("inner/.git/HEAD"), put("inner/src/a")
    monkeypatch.chdir("inner/src")
    assert "grep" in tools(played("--goal", "Go", *MODEL)[1][0])


def test_the_flag_that_a_refusal_names_opens_an_ignored_file():
    put(".gitignore", "*.csv"), put("a.csv", "SECRET")
    read = [("read_file", {"path": "a.csv"})]
    done, requests = played("--goal", "Go", *MODEL, calls=read)
    assert "--allow-ignored a.csv" in done.stderr and "SECRET" not in json.dumps(requests)
    _, requests = played("--goal", "Go", "--allow-ignored", "a.csv", *MODEL, calls=read)
    assert "SECRET" in json.dumps(requests)


def test_denying_read_file_also_keeps_grep_from_showing_text():
    put(".claude/settings.json", json.dumps({"permissions": {"deny": ["Read"]}}))
    assert tools(played("--goal", "Go", *MODEL)[1][0]) & {"read_file", "glob", "grep"} == {"glob"}


def test_what_is_written_takes_effect_or_is_reported():
    rules = {"deny": ["Edit", "WebFetch", "Bash(curl:*)", "Read(!a)"]}
    put(".claude/settings.json", json.dumps({"permissions": rules, "hooks": {"PreToolUse": [{}]}}))
    put(".mcp.json", '{"mcpServers": {"shop": {"command": "none", "disabledTools": ["pay"]}}}')
    skill_file("a", "disallowed-tools: Bash\nhooks:\n  Stop: []")
    grants = ("--grant", "bash", "--grant", "write_file")
    done, [request] = played("a", *grants, *MODEL, ORCHESTRATOR_MODLE="x")
    assert tools(request) == {"read_file", "glob", "grep", "spawn_agent", "verify"}
    checked = execute(COMMAND, "check", *grants)
    for words in ("'Read(!a)' is not enforced", "'hooks' is not", "Hooks never run", "'disabledTools'"):
        assert words in done.stderr and words in checked.stdout
    assert "curl" not in done.stderr
    assert "Did you mean ORCHESTRATOR_MODEL?" in done.stderr
    assert checked.returncode == 0 and "allowed-tools" not in checked.stdout


@pytest.mark.parametrize("edited", [False, True])
def test_an_approved_write_loses_no_edit_made_while_it_waited(monkeypatch, edited):
    configure('policy.approve = "write_file"\nagent.tools = "write_file"'), put("src/a.txt", "old")
    monkeypatch.chdir("src")
    with ScriptedServer() as server:
        write_it = calling("write_file", path="a.txt", content="new")
        server.will(calling("read_file", path="a.txt"), write_it, Reply(["Done"]))
        held = command(server, "run", "--goal", "Go", "--json", *MODEL, input=b"PIPED LOG")
        if edited:
            put("a.txt", "by hand")
        assert approve_and_resume(server, held).returncode == 0
    assert Path("a.txt").read_text() == ("by hand" if edited else "new")
    assert ["PIPED LOG" in json.dumps(request.body) for request in server.requests] == [True] * 3


@pytest.mark.parametrize("target", [[], ["a"]])
def test_piped_text_is_the_input(target):
    skill_file("a")
    with ScriptedServer() as server:
        server.will(Reply(["Done"]))
        command(server, "run", *target, "--goal", "Sum up", *MODEL, input="\ufeffdisk full".encode())
    assert '\\"disk full\\"' in json.dumps(server.requests[0].body["messages"])


def test_a_silent_pipe_is_mentioned_and_a_dash_waits_for_it():
    def start(*flags):
        env, pipes = (
            environment(ANTHROPIC_BASE_URL=server.url),
            dict.fromkeys(("stdin", "stdout", "stderr"), -1),
        )
        return subprocess.Popen([COMMAND, "run", "--goal", "Go", *MODEL, *flags], env=env, text=True, **pipes)

    with ScriptedServer() as server:
        server.will(Reply(["Done"]), Reply(["Done"]))
        with start("--input", "-") as patient, start() as hasty:
            assert hasty.wait(PATIENCE) == 0 and "so it was not read" in hasty.stderr.read()
            patient.communicate("LATE", timeout=PATIENCE)
    assert ["LATE" in json.dumps(request.body) for request in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("data", "words"), [(b"x" * 1_000_001, b"larger than"), (b"\xff", b"not UTF-8")], ids=["large", "binary"]
)
def test_piped_input_that_cannot_be_used_is_refused(data, words):
    with ScriptedServer() as server:
        done = command(server, "run", "--goal", "Go", *MODEL, input=data)
    assert done.returncode == 2 and words in done.stderr and not server.requests


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"limits": Limits(max_calls=1)}, "limits.max_calls in orchestrator.toml"),
        ({"policy": Policy(deny="ping")}, "policy.deny in orchestrator.toml"),
    ],
)
def test_a_refusals_fix_is_given_as_a_key(options, key):
    @tool
    def ping() -> None: ...

    @skill(uses=[ping])
    async def twice(ctx: Context) -> None:
        await ctx.call(ping())
        await ctx.call(ping())

    assert key in in_command_terms(Orchestrator([twice], **options).run_sync(twice()).error).message
