"""The manual's code and commands run, its output is what they print, and its links lead somewhere.

Each page is played in an empty folder, block by block:

- A `python` or `toml` block that starts with `# NAME` is saved under that name, or with `# NAME, continued`
  added to it. A `diff` block that starts so changes that file.
- The other `python` blocks are one program, which runs as `__main__`.
- An `sh` block must succeed. For commands, a scripted server stands in for Anthropic's.
- In a `console` block each `$ ` line runs on a terminal and must show what follows it, where `...` stands for
  any lines. Times, token counts, run ids and spacing may differ.
- A block under `<!-- not run: REASON -->` is only parsed.
"""

import ast
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cli.command import PATIENCE, environment, on_terminal
from tests.models.server import Reply, ScriptedServer
from tests.pages import PAGES, ROOT, anchors, blocks, links
from tests.services.process import free_port

RUNNABLE = {"python", "toml", "diff", "sh", "console"}
# Their commands take minutes. The tests of the benchmarks and of the simulation run them at a small size.
MEASUREMENTS = {"benchmarks.md", "comparison.md", "simulation.md"}
RUN_ID = "[0-9a-f]{32}"
VARYING = re.compile(r"\b(?:\d+ms|\d+\.\d+s|[\d.,]+k? tok(?:ens)?|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\b")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def playable(page):
    languages = RUNNABLE - {"sh"} if page.name in MEASUREMENTS else RUNNABLE
    return [block for block in blocks(page) if block.language in languages and not block.excuse]


def save(block):
    path, (heading, *lines) = Path(block.file), block.text.splitlines(keepends=True)
    if block.language == "diff":
        old, new = ("".join(line[1:] or line for line in lines if line[0] != other) for other in "+-")
        assert path.read_text().count(old) == 1, f"The change fits {path} in no single place:\n{old}"
        path.write_text(path.read_text().replace(old, new))
    else:
        path.write_text((path.read_text() + "\n\n" if "continued" in heading else "") + "".join(lines))


def succeed(*command, variables):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, start_new_session=True, **pipes) as process:
        try:
            _, errors = process.communicate(timeout=PATIENCE)
        finally:
            with suppress(ProcessLookupError, PermissionError):  # a server that a failed block left behind
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, f"{command[-1]}\n{errors}"
    return errors


def screen(command, variables):
    """What stays on a terminal once the command has ended."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    with on_terminal("/usr/bin/env", *settings, "bash", "-c", command, rows=60, columns=110) as terminal:
        terminal.finish()
    lines = [""]
    for piece in re.split(r"(\x1b\[[0-9;?]*[A-Za-z]|\n)", terminal.raw.replace("\r", "")):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith("\x1b"):
            lines[-1] += piece
    return "\n".join(lines)


def steady(text):
    return [" ".join(line.split()) + "\n" for line in VARYING.sub("#", text).splitlines() if line.strip()]


def run_ids_if_alike(promised, shown):
    """The real id of each run that the page names, or None if the two texts differ."""
    parts = ["(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in steady(promised)]
    match = re.fullmatch(re.sub(RUN_ID, f"({RUN_ID})", "".join(parts)), "".join(steady(shown)))
    return match and dict(zip(re.findall(RUN_ID, promised), match.groups(), strict=True))


def converse(block, variables, run_ids):
    _, *parts = re.split(r"^\$ (.+)\n", block.text, flags=re.MULTILINE)
    assert parts, "A console block needs a line that starts with '$ '."
    for command, promised in zip(parts[::2], parts[1::2], strict=True):
        for printed, real in run_ids.items():
            command = command.replace(printed[:8], real[:8])
        shown = screen(command, variables)
        found = run_ids_if_alike(promised, shown)
        assert found is not None, f"$ {command}\n{shown}"
        run_ids |= found


@each([page for page in PAGES if playable(page)])
def test_a_reader_can_follow_the_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    program, run_ids = "", {}
    with ScriptedServer() as model:
        model.will(*[Reply(["A summary"])] * 10)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = environment(PATH=path, ANTHROPIC_BASE_URL=model.url)
        for block in playable(page):
            if block.file:
                save(block)
            elif block.language == "python":  # at its own line, so that a traceback points into the page
                program += "\n" * (block.lines_before - program.count("\n")) + block.text
            elif block.language == "sh":
                script = re.sub(r"\b8000\b", str(free_port()), block.text)
                succeed("bash", "-e", "-o", "pipefail", "-c", script, variables=variables)
            else:
                assert block.language == "console", "Start this block with a comment that names its file."
                converse(block, variables, run_ids)
    if program:
        Path("page.py").write_text(program)
        assert succeed(sys.executable, "-W", "error", "page.py", variables=environment()) == ""


def test_output_that_differs_from_the_page_is_noticed():
    promised = f"Run {'a' * 32}\n...\n✓ greet  2ms\n"
    assert run_ids_if_alike(promised, f"Run {'b' * 32}\nmore\n✓ greet     1.5s") == {"a" * 32: "b" * 32}
    assert run_ids_if_alike(promised, f"Run {'b' * 32}\n✗ greet  2ms") is None
    assert run_ids_if_alike(promised, f"Run {'b' * 32}\n✓ greet  2ms\nError") is None


@each(PAGES)
def test_no_code_escapes_the_tests(page):
    for block in blocks(page):
        assert block.language in RUNNABLE | {"text", "json", "mermaid"}, f"line {block.lines_before}"
        if block.language == "python":
            ast.parse(block.text)
        elif block.language == "sh":
            subprocess.run(["bash", "-n", "-c", block.text], check=True)


@each(PAGES)
def test_the_links_lead_somewhere(page):
    broken = [
        (path.name, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert set(ROOT.glob("docs/*.md")) - {path for path, _ in links(ROOT / "README.md")} == set()
