import json
import signal
import sys
from pathlib import Path

import pytest

from tests.cli.command import COMMAND, PATIENCE, on_terminal, run, started, write
from tests.services.process import eventually

HALF_DONE = """
    @tool
    async def quick(city: str) -> str:
        return "21 degrees"

    @tool
    async def clean_up() -> None:
        Path("cleaned").touch()

    @skill(uses=[quick, clean_up])
    async def job(ctx: Context) -> None:
        await ctx.call(quick("Oslo"))
        try:
            Path("waiting").touch()
            await asyncio.sleep(600)
        finally:
            await ctx.call(clean_up())
"""
SCRIPT = """
    from orchestrator import Orchestrator
    from orchestrator.live import watch

    async def one():
        async with Orchestrator([job]).start(job()) as run:
            return (await watch(run)).status
"""


def interrupted(*command, how=signal.SIGINT):
    with started(*command) as process:
        eventually(Path("waiting").exists)
        process.send_signal(how)
        out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err
    return process.returncode, out, err


@pytest.mark.parametrize(("how", "store"), [(signal.SIGINT, "runs.db"), (signal.SIGTERM, ":memory:")])
def test_a_cancel_runs_clean_ups_and_prints_what_finished(how, store):
    write("app.py", HALF_DONE)
    code, out, err = interrupted(COMMAND, "run", "app.py", "--store", store, how=how)
    assert (code, out) == (1, "")
    assert Path("cleaned").exists()
    assert "Finished before the run stopped:\n  job > quick\n" in err
    assert "Oslo" not in err
    assert "21 degrees" not in err
    assert "Cancelled: job" in err


def test_a_cancelled_run_still_prints_its_json():
    write("app.py", HALF_DONE)
    code, out, _ = interrupted(COMMAND, "run", "app.py", "--json")
    assert (code, json.loads(out)["status"]) == (1, "cancelled")


def test_ctrl_c_on_a_terminal():
    write("app.py", HALF_DONE)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        terminal.wait_for("✓ quick")
        terminal.press_ctrl_c()
        code, screen = terminal.finish()
    assert code == 1
    assert "○ job  cancelled" in screen
    assert "✓ clean_up" in screen
    assert "job > quick (city=Oslo): 21 degrees" in screen


def test_a_second_ctrl_c_leaves_even_a_blocked_loop_and_gives_the_cursor_back():
    source = """
        @skill
        async def job(ctx: Context) -> None:
            try:
                await asyncio.sleep(600)
            finally:
                print("blocking")
                time.sleep(600)
    """
    write("app.py", source)
    with on_terminal(COMMAND, "run", "app.py") as terminal:
        terminal.wait_for("1 running")
        terminal.press_ctrl_c()
        terminal.wait_for("blocking")
        terminal.press_ctrl_c()
        code, _ = terminal.finish()
    assert code == 1
    assert terminal.raw.rfind("\x1b[?25h") > terminal.raw.rfind("\x1b[?25l")


def test_a_keyboard_interrupt_that_a_skill_raises_is_reported():
    write("app.py", "@skill\nasync def job(ctx):\n    raise KeyboardInterrupt")
    done = run("app.py")
    assert done.returncode == 1
    assert done.stderr.endswith("in job\n    raise KeyboardInterrupt\n")


def test_ctrl_c_while_the_file_is_imported():
    write("app.py", 'Path("waiting").touch(); time.sleep(600)')
    assert interrupted(COMMAND, "run", "app.py") == (1, "", "Error: Interrupted before the run began.\n")


@pytest.mark.parametrize(
    "body",
    [
        "await ctx.call(stuck())",
        "await asyncio.to_thread(time.sleep, 600)",
        "while True:\n                with suppress(BaseException): await asyncio.sleep(600)",
    ],
)
def test_abandoned_work_does_not_keep_the_process_alive(body):
    source = f"""
        import atexit
        from contextlib import suppress
        atexit.register(Path("at exit").touch)
        log = open("log", "w")
        log.write("buffered")

        @tool
        def stuck() -> None:
            time.sleep(600)

        @skill(uses=[stuck], limits=Limits(timeout=0.2))
        async def job(ctx: Context) -> None:
            {body}
    """
    write("app.py", source)
    done = run("app.py")
    assert done.returncode == 1
    assert "Timed out: job" in done.stderr
    assert Path("at exit").exists()
    assert Path("log").read_text() == "buffered"


def test_ctrl_c_in_a_script_cancels_every_watched_run_and_restores_the_handler():
    main = """
    import signal

    async def main():
        before = signal.getsignal(signal.SIGINT)
        print(*await asyncio.gather(one(), one()), signal.getsignal(signal.SIGINT) is before)

    asyncio.run(main())
    """
    write("app.py", HALF_DONE + SCRIPT + main)
    code, out, err = interrupted(sys.executable, "app.py")
    assert (code, out) == (0, "cancelled cancelled True\n")
    assert "stopped:\n  job > quick\n" in err
