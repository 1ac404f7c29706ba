import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.cli.command import COMMAND, on_terminal, run, write

TEAM = """
    from orchestrator import AssistantMessage, Model, ModelResponse, Orchestrator, TokenUsage

    class Talker(Model):
        name = "talker-1"
        provider = "test"

        async def request(self, request, on_text):
            on_text("so it begins " + "and goes on " * 50 + "up to here")
            while not Path("go").exists():
                await asyncio.sleep(0.01)
            return ModelResponse(AssistantMessage("all done"), TokenUsage(1000, 200))

        def cost(self, usage):
            return 0.25

    @tool
    async def send(to: str, api_key: str) -> None: ...

    @tool
    async def log_in(user: str, password: str) -> None: ...

    attempts = []

    @skill(restart=Restart(1))
    async def flaky(ctx: Context) -> None:
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError("reset by peer")

    @skill(uses=[flaky, log_in])
    async def team(ctx: Context) -> str:
        await ctx.attempt(send("boss", "k"))
        await ctx.call(log_in("ada", "hunter2"))
        await ctx.call(flaky())
        await ctx.gather(MiniAgent(f"Read {name}", name="reader") for name in ("a.md", "b.md"))
        return "the value"

    app = Orchestrator([team], model=Talker())
"""


def test_the_tree_is_live_and_then_stays_with_the_value():
    write("app.py", TEAM)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        terminal.wait_for("goes on up to here")
        terminal.wait_for("3 running")
        Path("go").touch()
        code, screen = terminal.finish()
    assert code == 0
    assert "so it begins" not in terminal.raw
    assert "hunter2" not in terminal.raw
    for row in (
        r"✓ team +[\d.]+m?s  2,400 tok  \$0.5000",
        r"├─ ⊘ send  refused \(undeclared\).*\n│ +'team' does not list 'send'",
        r"├─ ✓ log_in  user=ada",
        r"├─ ✓ flaky.*\n│ +↻ restart 1 after ConnectionError: reset by peer",
        r"├─ ✓ reader  Read a.md +talker-1 +[\d.]+m?s  1,200 tok  \$0.2500\n│ +→ all done",
        r"└─ ✓ reader  Read b.md",
        r"\n\nthe value\n$",
    ):
        assert re.search(row, screen), screen


def test_a_script_gets_the_same_view_from_watch():
    main = """
    from orchestrator.live import watch

    async def main():
        async with app.start(team()) as run:
            print("got", (await watch(run)).unwrap())

    asyncio.run(main())
    """
    write("app.py", TEAM + main)
    Path("go").touch()
    with on_terminal(sys.executable, "app.py") as terminal:
        _, screen = terminal.finish()
    assert "└─ ✓ reader  Read b.md" in screen
    assert screen.endswith("got the value\n")


def test_a_piped_stdout_gets_the_value_and_prints_but_no_tree():
    write("app.py", "@skill\nasync def job(ctx):\n    print('printed')\n    return 'value'")
    with on_terminal(COMMAND, "run", "app.py", stdout=subprocess.PIPE) as terminal:
        assert "✓ job" in terminal.finish()[1]
        assert terminal.process.stdout.read() == "printed\nvalue\n"


@pytest.mark.parametrize(("rows", "columns"), [(24, 80), (8, 30)])
def test_ten_thousand_calls_fit_the_window_and_the_one_failure_shows(rows, columns):
    source = """
        from orchestrator import Orchestrator

        @tool(read_only=True)
        async def row(number: int, label: str) -> None:
            assert number != 6_543, "a bad row"

        @skill(uses=[row])
        async def job(ctx: Context) -> None:
            await ctx.gather(row(number, "日本語" * 20) for number in range(10_000))
            while not Path("go").exists():
                await asyncio.sleep(0.01)

        app = Orchestrator([job], limits=Limits(max_calls=10_000))
    """
    write("app.py", source)
    with on_terminal(COMMAND, "run", "app.py", rows=rows, columns=columns) as terminal:
        terminal.wait_for("1 running, 9,999 ok")
        Path("go").touch()
        _, screen = terminal.finish()
    assert "AssertionError: a bad" in screen
    assert "10,000 ok, 1 failed" in screen
    hidden = int(re.search(r"… ([\d,]+) more", screen)[1].replace(",", ""))
    assert hidden + len(re.findall("[✓✗] row", screen)) == 10_000
    assert max(len(frame.splitlines()) for frame in terminal.frames) <= rows
    drawn = [line for frame in terminal.frames for line in frame.splitlines() if not line.startswith("Run ")]
    assert max(map(cell_len, drawn)) <= columns


def test_secrets_are_masked_at_any_depth():
    source = """
        @tool
        async def get(headers: object) -> None: ...

        @skill(uses=[get])
        async def job(ctx: Context) -> None:
            await ctx.call(get({"Authorization": "hunter2", "Accept": "text"}))
            await ctx.call(get([{"a": {"X-Api-Key": "hunter2"}}]))
            await ctx.call(get([("Cookie", "hunter2")]))
            await ctx.attempt(get(10**5000))
    """
    write("app.py", source)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        code, screen = terminal.finish()
    assert (code, screen.count('"***"')) == (0, 3)
    assert '{"Authorization":"***","Accept":"text"}' in screen
    assert "hunter2" not in terminal.raw


CLAIMS = """
    from orchestrator import Kind

    @tool(read_only=True, source="file:{name}")
    async def read(name: str) -> str:
        return f"The text of {name}"

    @skill(uses=[read])
    async def witness(ctx: Context, name: str) -> None:
        ctx.claim("It rained", cites=await ctx.attempt(read(name)))

    @skill(uses=[witness, read])
    async def job(ctx: Context, require: int = 2) -> None:
        await ctx.gather(witness(name) for name in "aab")
        ctx.decide("It rained", require)
        for day in range(4):
            ctx.claim(f"It snowed on day {day}", Kind.HYPOTHESIS, supports=False)
"""


def test_the_tree_shows_claims_and_keeps_the_decision():
    write("app.py", CLAIMS)
    with on_terminal(COMMAND, "run", "app.py:job", rows=40) as terminal:
        _, screen = terminal.finish()
    assert screen.count("◆ INFERENCE for: It rained") == 3, screen
    assert "◆ DECISION (2 independent of 3 for, 0 against): It rained" in screen
    assert "◆ HYPOTHESIS against: It snowed on day 3\n│ ◆ and 2 more claims" in screen


def test_plain_lines_show_claims_without_their_statements():
    write("app.py", CLAIMS)
    shown = run("app.py:job").stderr
    for name in ("witness", "witness#2", "witness#3"):
        assert f"claimed   job > {name}  INFERENCE for\n" in shown
    assert "decided   job  DECISION (2 independent of 3 for, 0 against)\n" in shown
    assert not re.search("rained|snowed", shown)


def test_too_little_evidence_is_shown_and_exits_1():
    write("app.py", CLAIMS)
    with on_terminal(COMMAND, "run", "app.py:job", "--input", '{"require": 3}', rows=40) as terminal:
        code, screen = terminal.finish()
    assert code == 1
    assert "? job  insufficient evidence" in screen


HOSTILE = r"""
    from orchestrator import Orchestrator
    TEXT = "[/b][red]:smile:\x1b]0;title\x07\x1b[2J\x9b2J\u202e\rend"

    @tool
    async def fail(text: str) -> None:
        raise ValueError(text)

    @skill(uses=[fail])
    async def job(ctx: Context, ok: bool) -> str:
        answer = await ctx.call(MiniAgent(TEXT, name=TEXT))
        await (ctx.attempt if ok else ctx.call)(fail(TEXT))
        return answer

    app = Orchestrator([job], model=ScriptedModel(say(TEXT)))
"""


@pytest.mark.parametrize("ok", ["true", "false"])
def test_text_stays_text(ok):
    write("app.py", HOSTILE)
    arguments = "app.py", "--input", f'{{"ok": {ok}}}', "--goal", "\x1b[2J"
    with on_terminal(COMMAND, "run", *arguments, columns=140) as terminal:
        terminal.finish()
    piped = run(*arguments)
    for shown in (terminal.raw, piped.stderr):
        assert r"[/b][red]:smile:\u001b]0;title\u0007\u001b[2J\u009b2J\u202e" in shown
        assert not re.search("\x1b]|\x07|\x1b\\[2J|\x9b|\u202e|\rend", shown)
