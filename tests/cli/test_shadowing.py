import sys
from pathlib import Path

import pytest

from tests.cli.command import execute, run, write
from tests.services.collector import http_collector

THEIRS = """
    from __future__ import annotations
    from dataclasses import dataclass

    @dataclass
    class Star:
        name: str
        film: Film

    @dataclass
    class Film:
        title: str
"""
FLOW = """
    import importlib, pickle
    from {module} import Film, Star

    @skill
    async def cast(ctx: Context, star: Star) -> str:
        from {module} import Star as Late
        assert Late is Star is importlib.import_module("{module}").Star
        asked = await ctx.attempt(MiniAgent("Say hello", model="anthropic:some-model"))
        assert "ANTHROPIC_API_KEY" in asked.error.message, asked
        return pickle.loads(pickle.dumps(star)).film.title
"""
STAR = '{"star": {"name": "Ada", "film": {"title": "Engines"}}}'
HELLO = "@skill\nasync def hello(ctx: Context) -> str:\n    return 'hello'"


@pytest.mark.parametrize(
    ("module", "files"),
    [
        ("actors", ["actors.py"]),
        ("supervisors", ["supervisors.py"]),
        ("actors.model.protocol", ["actors/__init__.py", "actors/model/protocol.py"]),
        ("supervisors.telemetry.spans", ["supervisors/telemetry/spans.py"]),
    ],
)
@pytest.mark.parametrize("on_path", [False, True])
def test_the_user_gets_their_module_and_models_and_telemetry_get_ours(module, files, on_path):
    for file in files:
        write(file, THEIRS if file == files[-1] else "", prelude="")
    write("flow.py", FLOW.format(module=module))
    bodies = []
    with http_collector(lambda path, headers, body: bodies.append(body) or 200) as url:
        done = run("flow.py", "--input", STAR, "--otlp", url, PYTHONPATH=str(Path.cwd()) if on_path else "")
    assert done.stdout == "Engines\n", done.stderr
    assert b"invoke_agent cast" in b"".join(bodies)


@pytest.mark.parametrize("name", ["actors.py", "supervisors.py", "actors/flow.py"])
def test_the_file_that_is_run_may_have_our_name(name):
    write(name, HELLO)
    assert run(name).stdout == run(name, PYTHONPATH=".").stdout == "hello\n"


def test_no_module_of_ours_imports_the_users():
    for name in ("actors", "supervisors"):
        write(f"{name}.py", "raise RuntimeError('imported by mistake')", prelude="")
    everything = """
import importlib, pkgutil, orchestrator
for found in pkgutil.walk_packages(orchestrator.__path__, "orchestrator."):
    importlib.import_module(found.name)
"""
    write("elsewhere/flow.py", everything + HELLO)
    assert run("elsewhere/flow.py", PYTHONPATH=".").stdout == "hello\n"


@pytest.mark.parametrize("name", ["actors.py", "supervisors.py", "actors/__init__.py"])
def test_the_library_names_the_file_that_hides_its_package(name):
    write(name, "", prelude="")
    write("script.py", "")
    last = execute(sys.executable, "script.py").stderr.splitlines()[-1]
    assert last.startswith(f"ImportError: {Path(name).resolve()} hides skill-orchestrator's own package")
    assert "Rename it" in last


def test_the_library_warns_of_a_folder_that_it_hides_but_not_of_one_with_data():
    write("actors/list.txt", "")
    write("script.py", "")
    assert execute(sys.executable, "script.py").stderr == ""
    write("actors/star.py", "")
    assert f"hides {Path('actors').resolve()}" in execute(sys.executable, "script.py").stderr
