"""A deploy or a closed terminal puts a run away, and `resume` finishes it."""

import signal
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, PATIENCE, execute, on_terminal, started, write
from tests.cli.payroll import PAYROLL, follow_advice, paid, statuses, stored
from tests.services.process import eventually

HELD = (
    PAYROLL
    + """
    from orchestrator import Orchestrator

    @tool
    def close_books() -> None:
        Path("closed").open("x").close()

    @skill(uses=[payroll.with_tools, close_books])
    async def month(ctx: Context) -> int:
        count = await ctx.call(payroll())
        await ctx.call(close_books())
        return count

    app = Orchestrator([month], policy=Policy(approve=["close_books"]))
"""
)
IGNORING_HANGUPS = "sh", "-c", 'trap "" HUP; exec "$@"', "sh"


def stop_while_paying(how, *words):
    with started(COMMAND, *words) as process:
        eventually(Path("paying").exists)
        process.send_signal(how)
        next(line for line in process.stderr if line.startswith("Stopping."))
        process.send_signal(how)  # a closing terminal sends more than one
        Path("go").touch()
        assert process.wait(PATIENCE) == 1
        return process.stderr.read()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_signal_lets_the_effect_in_flight_finish_and_says_how_to_go_on(how):
    write("app.py", PAYROLL)
    log = stop_while_paying(how, "run", "app.py")
    assert "interrupted payroll" in log and "Interrupted: payroll" in log and "Traceback" not in log
    assert (statuses(), paid()) == (["interrupted"], [0, 1, 2])
    assert follow_advice(log).stdout == "5\n" and paid() == [0, 1, 2, 3, 4]


def test_a_resumed_run_can_be_interrupted_too():
    write("app.py", PAYROLL.replace("for number", "await ctx.ask_user('Ready?')\n        for number"))
    assert execute(COMMAND, "run", "app.py").returncode == 3
    [run] = stored()
    execute(COMMAND, "answer", run["run_id"], "0.0-q", "yes")
    log = stop_while_paying(signal.SIGTERM, "resume", run["run_id"])
    assert follow_advice(log).stdout == "5\n" and paid() == [0, 1, 2, 3, 4]


def test_the_live_tree_shows_the_interruption():
    write("app.py", PAYROLL)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        eventually(Path("paying").exists)
        terminal.process.terminate()
        terminal.wait_for("Stopping.")
        Path("go").touch()
        code, screen = terminal.finish()
    assert code == 1 and "! payroll  interrupted" in screen and "To go on: orchestrator resume" in screen


def test_closing_the_terminal_does_not_fail_an_effect_that_prints():
    write("app.py", PAYROLL)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        eventually(Path("paying").exists)
        terminal.close()
        Path("go").touch()
        assert terminal.process.wait(PATIENCE) == 1
    [run] = stored()
    assert run["status"] == "interrupted"
    assert execute(COMMAND, "resume", run["run_id"]).stdout == "5\n" and paid() == [0, 1, 2, 3, 4]


def test_closing_the_terminal_at_an_approval_leaves_it_to_be_given_later():
    write("app.py", HELD)
    Path("go").touch()
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        terminal.wait_for("y to approve")
        terminal.close()
        assert terminal.process.wait(PATIENCE) in (1, 3)
    run_id = stored()[0]["run_id"]
    assert follow_advice(execute(COMMAND, "approve", run_id, "0.1").stdout).stdout == "5\n"
    assert Path("closed").exists() and paid() == [0, 1, 2, 3, 4]


def test_a_run_that_ignores_hangups_goes_on_without_its_terminal_until_it_needs_a_person():
    write("app.py", HELD)
    with on_terminal("/usr/bin/env", *IGNORING_HANGUPS, COMMAND, "run", "app.py") as terminal:
        eventually(Path("paying").exists)
        terminal.close()
        Path("go").touch()
        assert terminal.process.wait(PATIENCE) == 3
    assert (statuses(), paid()) == (["needs_input"], [0, 1, 2, 3, 4])


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_does_not_fail_a_tool_that_prints(stream):
    write("app.py", PAYROLL.replace("file=sys.stderr", f"file=sys.{stream}, flush=True"))
    with started(COMMAND, "run", "app.py") as process:
        eventually(Path("paying").exists)
        getattr(process, stream).close()
        Path("go").touch()
        assert process.wait(PATIENCE) == 0
    assert paid() == [0, 1, 2, 3, 4]
