"""Flags, the environment, orchestrator.toml and a Python file together, through the real command."""

import json
from pathlib import Path

import msgspec
import pytest

from orchestrator.cli.project.assemble import Setup, assemble
from tests.cli.command import COMMAND, on_terminal, run, write
from tests.config.project import MODEL, configure, found_server, played, skill_file, tools
from tests.models.server import Reply, ScriptedServer
from tests.services.collector import http_collector

READING = {"read_file", "glob", "grep"}
OWN_APP = """
    from orchestrator import Orchestrator

    @tool
    def read_file() -> str:
        return "mine"

    @skill(uses=[read_file])
    async def job(ctx: Context) -> list[str]:
        return [await ctx.call(read_file()) for _ in range(2)]

    app = Orchestrator([job], {})
"""


@pytest.mark.parametrize(
    ("flags", "env", "model"),
    [
        ((), {}, "file"),
        ((), {"ORCHESTRATOR_MODEL": "anthropic:env"}, "env"),
        (("--model", "anthropic:flag"), {"ORCHESTRATOR_MODEL": "anthropic:env"}, "flag"),
    ],
)
def test_flags_beat_the_environment_which_beats_the_file(flags, env, model):
    configure('model = "anthropic:file"')
    done, [request] = played("--goal", "Go", *flags, **env)
    assert (done.stdout, request["model"]) == ("Done\n", model)


def test_a_configured_key_goes_only_to_the_configured_server():
    with ScriptedServer() as ours, ScriptedServer() as other:
        configure(f'[model]\nname = "anthropic:x"\nbase_url = "{ours.url}"\napi_key_env = "KEY"')
        for server, env in ((ours, {}), (other, {"ANTHROPIC_BASE_URL": other.url})):
            server.will(Reply(["Done"]))
            done = run("--goal", "Go", KEY="s3cr3t", **env)
    assert [("s3cr3t" in str(s.requests[0].headers)) for s in (ours, other)] == [True, False]
    assert "ANTHROPIC_BASE_URL is set" in done.stderr


@pytest.mark.parametrize(
    ("own", "configured", "rule"),
    [
        ("", 'policy.deny = "read_*"', "denied"),
        ("policy=Policy(deny='read_*')", 'policy.deny = "other"', "denied"),
        ("limits=Limits(max_calls=9)", "limits.max_calls = 1", "max_calls"),
        ("limits=Limits(max_calls=1)", "limits.max_calls = 9", "max_calls"),
    ],
)
def test_a_files_own_app_is_bound_by_both(own, configured, rule):
    write("app.py", OWN_APP.format(own))
    configure(configured)
    done = run("app.py", "--json")
    assert json.loads(done.stdout)["error"]["rule"] == rule
    assert ("does not apply" in done.stderr) == ("= 9" in configured)


@pytest.mark.parametrize(("entry", "code"), [("launch", 0), ("read_fiel", 2)])
def test_a_deny_that_matches_nothing_is_mentioned_and_a_near_miss_is_an_error(entry, code):
    write("app.py", OWN_APP.format(""))
    configure(f'policy.deny = ["{entry}"]')
    done = run("app.py")
    assert done.returncode == code and f"there is no tool or skill '{entry}'." in done.stderr


def test_what_lies_in_the_project_does_not_change_a_python_run():
    write("app.py", OWN_APP.format(""))
    skill_file("notes", "allowed-tools: Read")
    skill_file("job")
    done = run("app.py")
    assert json.loads(done.stdout) == ["mine", "mine"]
    assert "job/SKILL.md: Left out" in done.stderr


def test_the_main_agent_has_python_and_file_skills():
    write("app.py", "@skill\nasync def one(ctx): ...\n@skill\nasync def two(ctx): ...")
    skill_file("usual")
    skill_file("named", folder="more")
    skill_file("by-hand", "disable-model-invocation: true")
    _, [request] = played("app.py", "--goal", "Go", "--skills", "more", *MODEL)
    assert tools(request) == {"one", "two", "usual", "named", "spawn_agent", "verify"} | READING


@pytest.mark.parametrize(
    ("flags", "configured", "writes"),
    [
        ((), "", False),
        ((), 'agent.tools = ["Write"]', False),
        ((), 'grants.notes = ["Write"]', True),
        (("--grant", "write_file"), "", True),
        (("--grant", "write_file"), 'policy.deny = ["write_file"]', False),
        (("--grant", "Write"), 'policy.deny = ["Write"]', False),
    ],
)
def test_a_skill_writes_only_if_granted(flags, configured, writes):
    skill_file("notes", "allowed-tools: Read Write")
    configure(configured)
    calls = [("write_file", {"path": "out.txt", "content": "x"})]
    done, requests = played("notes", "--goal", "Take notes", *MODEL, *flags, calls=calls)
    assert (done.returncode, Path("out.txt").exists()) == (0, writes)
    assert "read_file" in tools(requests[0]) and "Take notes" in json.dumps(requests[0]["messages"])


@pytest.mark.parametrize("target", [(), ("notes",)])
@pytest.mark.parametrize("configured", ["", 'grants.other = ["Write"]'])
def test_a_call_of_an_ungranted_tool_is_explained_with_the_flag(target, configured):
    skill_file("notes")
    skill_file("other", "allowed-tools: Write")
    configure(configured)
    calls = [("write_file", {"path": "out.txt", "content": "x"})]
    done, _ = played(*target, "--goal", "Take notes", *MODEL, calls=calls)
    assert "To allow it: --grant write_file" in done.stderr and "uses=" not in done.stderr


def test_paths_are_relative_to_the_configuration_which_no_tool_reads():
    configure('skills = "mine"\n# private', "etc/settings.toml")
    skill_file("notes", folder="etc/mine")
    calls = [("read_file", {"path": "etc/settings.toml"})]
    _, requests = played("notes", "--config", "etc/settings.toml", *MODEL, calls=calls)
    assert "is protected" in json.dumps(requests[1]["messages"])


def test_only_a_local_run_reads_by_default():
    skill_file("notes")
    made = assemble(Setup())
    assert (made.agent_tools, made.app.entry_points["notes"].uses) == ([], ())


def test_a_stored_setup_makes_the_same_app_from_elsewhere(monkeypatch, tmp_path_factory):
    skill_file("notes", folder="more")
    found_server()
    configure("limits.max_calls = 5000")
    monkeypatch.setenv("ORCHESTRATOR_MODEL", "anthropic:env")
    stored = msgspec.json.encode(assemble(Setup(skills=("more",), servers=("shop",))).setup)
    monkeypatch.delenv("ORCHESTRATOR_MODEL")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    app = assemble(msgspec.json.decode(stored, type=Setup)).app
    assert (app.model.name, app.limits.max_calls, app.entry_points["notes"].uses) == (
        "env",
        5000,
        ("shop.*",),
    )


@pytest.mark.parametrize("enabled", [False, True])
def test_a_found_server_starts_only_once_enabled(enabled):
    found_server()
    done, _ = played("--goal", "Go", *MODEL, *["--enable-mcp", "shop"] * enabled)
    assert Path("started").exists() == enabled
    assert ("To use it: --enable-mcp shop" in done.stderr) != enabled


@pytest.mark.parametrize("answer", ["y", ""])
def test_a_terminal_is_shown_what_would_run_and_asked(answer):
    found_server()
    with ScriptedServer() as server:
        server.will(Reply(["Done"]))
        configure(f'[model]\nname = "anthropic:x"\nbase_url = "{server.url}"')
        with on_terminal(COMMAND, "run", "--goal", "Go") as terminal:
            terminal.wait_for("[y/N]")
            assert "open(" in terminal.raw and not Path("started").exists()
            with open(terminal._descriptor, "w", closefd=False) as keys:
                keys.write(answer + "\n")
            terminal.finish()
    assert Path("started").exists() == (answer == "y")


@pytest.mark.parametrize("by_variable", [False, True])
def test_the_trace_goes_where_the_file_says_unless_a_variable_is_set(by_variable):
    write("app.py", "@skill\nasync def one(ctx): ...")
    got = set()
    with (
        http_collector(lambda *_: got.add("file") or 200) as configured,
        http_collector(lambda *_: got.add("variable") or 200) as other,
    ):
        configure(f'tracing.otlp = "{configured}"')
        run("app.py", **({"OTEL_EXPORTER_OTLP_ENDPOINT": other} if by_variable else {}))
    assert got == {"variable" if by_variable else "file"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "--goal"),
        (["--goal", "Go"], "needs a model"),
        (["note"], "Did you mean 'notes'"),
        (["notes", "--skills", "nowhere"], "no skill folder 'nowhere'"),
        (["notes", "--config", "no.toml"], "no configuration file"),
        (["notes", "--grant", "write_fil"], "Did you mean 'write_file'"),
        (["notes", "--grant", "Read(src/*)"], "cannot be enforced"),
        (["notes", "--enable-mcp", "shop"], "no server 'shop'"),
    ],
)
def test_wrong_usage_names_the_cause(arguments, said):
    skill_file("notes")
    done = run(*arguments)
    assert done.returncode == 2 and said in done.stderr
