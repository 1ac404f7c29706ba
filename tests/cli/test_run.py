import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.cli.command import COMMAND, PATIENCE, environment, execute, run, started, write
from tests.services.collector import http_collector

GREETER = '''
    @tool
    def shout(text: str) -> str:
        return text.upper()

    @skill(uses=["shout"])
    async def greet(ctx: Context, name: str = "world") -> str:
        """Say hello."""
        return await ctx.call(shout(f"hello {name}"))
'''
SECOND = """
    @skill
    async def goal(ctx: Context) -> dict[str, str]:
        return {"goal": ctx.root_goal}
"""
AGENT = """
    from orchestrator import Orchestrator

    @skill
    async def ask(ctx: Context) -> str:
        return await ctx.call(MiniAgent("Say hello"))

    app = Orchestrator([ask], model=ScriptedModel(say("scripted hello")))
"""


def test_version():
    assert execute(COMMAND, "--version").stdout == f"skill-orchestrator {version('skill-orchestrator')}\n"


def test_the_value_goes_to_stdout_and_plain_progress_to_stderr():
    write("app.py", GREETER)
    done = run("app.py", "--input", '{"name": "Ada"}', FORCE_COLOR="1")
    assert (done.returncode, done.stdout) == (0, "HELLO ADA\n")
    steps = [line.split()[0] for line in done.stderr.splitlines()]
    assert steps[:2] + steps[-2:] == ["Run", "started", "ok", "ok"]
    assert "greet > shout" in done.stderr
    assert "\x1b" not in done.stderr
    assert "ada" not in done.stderr.lower()


def test_a_named_skill_gets_the_goal_and_its_value_is_json():
    write("app.py", GREETER + SECOND)
    assert json.loads(run("app.py:goal", "--goal", "Be kind").stdout) == {"goal": "Be kind"}


def test_json_input_becomes_the_annotated_types():
    source = """
        from __future__ import annotations
        import dataclasses, datetime, pathlib
        from orchestrator import Context, skill

        @dataclasses.dataclass
        class Order:
            due: datetime.date
            file: pathlib.Path

        @skill
        async def take(ctx: Context, order: Order) -> str:
            return f"{order.due.year} {order.file.suffix}"
    """
    write("app.py", source, prelude="")
    assert run("app.py", "--input", '{"order": {"due": "2030-01-02", "file": "a.md"}}').stdout == "2030 .md\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["ap.py:greet"], ["no file 'ap.py'", "Did you mean 'app.py'"]),
        (["greet"], ["orchestrator run FILE.py:greet"]),
        (["app:greet"], ["app.py:greet"]),
        (["."], ["not a file"]),
        (["app.py"], ["orchestrator run app.py:greet", "greet(name)  Say hello.", "goal()"]),
        (["app.py:gret"], ["no skill 'gret'", "Did you mean 'greet'", "goal()"]),
        (["app.py:shout"], ["'shout' is a tool"]),
        (["app.py:greet", "--input", "{name: 1}"], ["--input", "malformed"]),
        (["app.py:greet", "--input", "[1]"], ["--input must be a JSON object", "array"]),
        (["app.py:greet", "--input", '{"name":' + "[" * 50_000], ["nested too deeply"]),
        (["app.py:greet", "--input", '{"nam": "x"}'], ["no parameter 'nam'", """'{"name": ...}'"""]),
        (["app.py:greet", "--input", '{"name": 1}'], ["'name'", "expected str"]),
        (["app.py:greet", "--model", "gpt"], ["PROVIDER:NAME"]),
        (["app.py:greet", "--otlp", "nonsense"], ["http://"]),
    ],
)
def test_wrong_usage_exits_2_and_names_the_cause(arguments, said):
    write("app.py", GREETER + SECOND)
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert [part for part in said if part not in done.stderr] == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("Limits(max_depth=-1)", "Limits(max_depth=) must be"),
        ("raise asyncio.CancelledError", "CancelledError"),
        ("sys.exit(0)", "__main__"),
        ("app.run_sync(touch())", "__main__"),
        ("asyncio.run(app.run(touch()))", "__main__"),
    ],
)
def test_a_file_that_cannot_be_imported_is_reported_with_its_line(line, said):
    source = f"""
        from orchestrator import Orchestrator

        @skill
        async def touch(ctx: Context) -> None:
            Path("touched").touch()

        app = Orchestrator([touch])
        {line}
    """
    number = write("app.py", source).read_text().splitlines().index(line) + 1
    done = run("app.py")
    assert done.returncode == 1
    assert said in done.stderr
    assert f"at app.py:{number}\n    {line}" in done.stderr
    assert not Path("touched").exists()


def test_an_exception_is_shown_at_the_users_own_line():
    source = """
        import json

        @tool
        def parse(text: str) -> int:
            return json.loads(text)

        @skill(uses=[parse])
        async def job(ctx: Context) -> int:
            return await ctx.call(parse("nonsense"))
    """
    number = write("app.py", source).read_text().splitlines().index("    return json.loads(text)") + 1
    done = run("app.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert "Failed: job > parse\njson.decoder.JSONDecodeError" in done.stderr
    assert done.stderr.endswith(f"(char 0)\n  at app.py:{number} in parse\n    return json.loads(text)\n")


def test_the_files_own_orchestrator_sets_policy_and_entry_points():
    own = """
    from orchestrator import Orchestrator
    mine = Orchestrator([greet, shout], policy=Policy(deny=["shout"]))
    """
    write("app.py", GREETER + SECOND + own)
    denied, hidden = run("app.py"), run("app.py:goal")
    assert (denied.returncode, hidden.returncode) == (1, 2)
    assert "Refused (denied): greet > shout" in denied.stderr
    assert "not an entry point" in hidden.stderr


def test_several_orchestrators_are_not_guessed_between():
    two = (
        "\n    from orchestrator import Orchestrator\n    a, b = Orchestrator([greet]), Orchestrator([greet])"
    )
    write("app.py", GREETER + two)
    assert "several Orchestrators: a, b" in run("app.py").stderr


def test_an_orchestrator_that_is_out_of_reach_is_pointed_out():
    guarded = """
    from orchestrator import Orchestrator
    if __name__ == "__main__":
        Orchestrator([greet], policy=Policy(deny=["shout"])).run_sync(greet())
    """
    write("app.py", GREETER + guarded)
    assert "no policy" in run("app.py").stderr


def test_a_star_import_is_not_taken_for_an_orchestrator():
    write("app.py", "\n    from orchestrator import *" + GREETER)
    done = run("app.py")
    assert done.returncode == 0
    assert "Note" not in done.stderr


def test_model_replaces_the_apps_and_a_missing_key_is_named():
    write("app.py", AGENT)
    assert run("app.py").stdout == "scripted hello\n"
    done = run("app.py", "--model", "anthropic:some-model")
    assert done.returncode == 1
    assert "ANTHROPIC_API_KEY" in done.stderr


def test_json_is_all_that_reaches_stdout():
    source = """
        import atexit
        print("at import")
        atexit.register(print, "at exit")

        @skill
        async def noisy(ctx: Context, fail: bool) -> str:
            print("in the skill")
            os.system("echo in a child")
            assert not fail, "as asked"
            return "caf\\xe9 \\x9b31m"
    """
    write("app.py", source)
    done = run("app.py", "--json", "--input", '{"fail": false}', PYTHONIOENCODING="ascii")
    assert json.loads(done.stdout)["value"] == "caf\xe9 \x9b31m"
    assert "\x9b" not in done.stdout
    assert done.stderr.splitlines() == ["at import", "in the skill", "in a child", "at exit"]
    failed = run("app.py", "--json", "--input", '{"fail": true}')
    assert failed.returncode == 1
    assert "as asked" in json.loads(failed.stdout)["error"]["message"]


@pytest.mark.parametrize("name", ["my flows/a b.py", "at 10:30.py", "json.py", "orchestrator.py", "v1.2.PY"])
def test_files_as_people_save_and_name_them(name):
    path = write(name, GREETER.replace("def greet", "def _").replace('["shout"]', '["shout"], name="a:b"'))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert run(name).stdout == run(f"{name}:a:b").stdout == "HELLO WORLD\n"


def test_siblings_import_as_they_do_under_python():
    write("project/helper.py", "import flow; same = flow.marker")
    source = """
        marker = object()

        @skill
        async def check(ctx: Context) -> bool:
            import helper
            return helper.same is marker and Path(__file__).name == "flow.py"
    """
    write("project/flow.py", source)
    assert run("project/flow.py").stdout == "true\n"


@pytest.mark.parametrize("options", [[], ["--json"]])
@pytest.mark.parametrize("closed", ["stdout", "stderr"])
def test_a_closed_pipe_is_no_error(closed, options):
    write("app.py", GREETER)
    reading, writing = os.pipe()
    os.close(reading)
    with started(COMMAND, "run", "app.py", *options, **{closed: writing}) as process:
        os.close(writing)
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert "HELLO WORLD" in out if closed == "stderr" else "Error" not in err


def test_a_result_that_cannot_be_written_is_an_error():
    with write("app.py", GREETER).open() as read_only:
        done = subprocess.run(
            [COMMAND, "run", "app.py"], stdout=read_only, stderr=subprocess.PIPE, env=environment(), text=True
        )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: The run has ended, but its result could not be")


@pytest.mark.parametrize("by_option", [True, False])
def test_spans_are_exported_and_the_trace_id_is_told(by_option):
    write("app.py", GREETER)
    spans = []

    def keep(path, headers, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans.extend(span for scope in resource.scope_spans for span in scope.spans)
        return 200

    with http_collector(keep) as url:
        done = run("app.py", "--otlp", url) if by_option else run("app.py", OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert sorted(span.name for span in spans) == ["execute_tool shout", "invoke_agent greet"]
    assert f"Trace {spans[0].trace_id.hex()}" in done.stderr
