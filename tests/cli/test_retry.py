"""A run that stopped at a limit or a fault says how to go on, and `retry` repeats no effect."""

from pathlib import Path

import pytest

from tests.cli.command import COMMAND, execute, write
from tests.cli.payroll import PAYROLL, follow_advice, paid, statuses, stored

LIMITED = (
    PAYROLL + "    from orchestrator import Orchestrator\n    app = Orchestrator([payroll], limits={})\n"
)
EVERYONE = [0, 1, 2, 3, 4]


@pytest.fixture(autouse=True)
def unhindered(in_an_empty_folder):
    Path("go").touch()


def retry(*flags):
    return execute(COMMAND, "retry", stored()[0]["run_id"], *flags)


@pytest.mark.parametrize("command", ["run", "resume", "show"])
def test_a_run_at_its_limit_names_the_flag_that_lets_it_finish(command):
    write("app.py", LIMITED.format("Limits(max_calls=3)"))
    done = execute(COMMAND, "run", "app.py")
    if command != "run":
        done = execute(COMMAND, command, stored()[0]["run_id"])
    said = done.stdout + done.stderr
    assert said.endswith(" --max-calls 6\n") and paid() == [0, 1, 2]
    assert "limits.max_calls in orchestrator.toml" in said
    assert follow_advice(said).stdout == "5\n" and paid() == EVERYONE


@pytest.mark.parametrize(
    ("name", "text"),
    [("app.py", LIMITED.format("Limits(max_calls=3)")), ("orchestrator.toml", "limits.max_calls=3")],
)
def test_a_limit_that_was_raised_in_a_file_counts(name, text):
    write("app.py", PAYROLL)
    file = write(name, text) if name == "app.py" else write(name, text, prelude="")
    assert execute(COMMAND, "run", "app.py").returncode == 1
    assert (retry().returncode, paid()) == (1, [0, 1, 2])
    file.write_text(file.read_text().replace("max_calls=3", "max_calls=5"))
    assert retry().stdout == "5\n" and paid() == EVERYONE


def test_a_second_retry_keeps_the_limit_that_the_first_one_raised():
    source = LIMITED.format("Limits(max_calls=3)").replace(
        "return 5", "return int(Path('count').read_text())"
    )
    write("app.py", source)
    execute(COMMAND, "run", "app.py")
    assert "FileNotFoundError" in retry("--max-calls", "5").stderr
    Path("count").write_text("5")
    assert retry().stdout == "5\n" and paid() == EVERYONE


def test_a_run_that_met_an_outage_says_how_to_go_on():
    outage = "if not Path('back').exists():\n            raise ConnectionRefusedError\n        return 5"
    write("app.py", PAYROLL.replace("return 5", outage))
    said = execute(COMMAND, "run", "app.py").stderr
    Path("back").touch()
    assert follow_advice(said).stdout == "5\n" and paid() == EVERYONE


def test_a_timeout_is_raised_by_its_flag():
    source = "@skill\nasync def job(ctx):\n    await asyncio.sleep(0.6)\n    return 'done'"
    write("app.py", source)
    Path("orchestrator.toml").write_text("limits.timeout = 0.1")
    assert execute(COMMAND, "run", "app.py").stderr.endswith(" --timeout 0.2\n")
    assert retry("--timeout", "60").stdout == "done\n"


def test_a_skills_own_limit_is_raised_in_its_code():
    file = write("app.py", PAYROLL.replace("uses=[pay]", "uses=[pay], limits=Limits(max_calls=3)"))
    said = execute(COMMAND, "run", "app.py").stderr
    assert "raise max_calls on 'payroll', and then" in said and "--max-calls" not in said
    file.write_text(file.read_text().replace("max_calls=3", "max_calls=5"))
    assert follow_advice(said).stdout == "5\n" and paid() == EVERYONE


def test_a_retry_that_cannot_begin_leaves_the_run_as_it_was():
    write("app.py", LIMITED.format("Limits(max_calls=3)"))
    execute(COMMAND, "run", "app.py")
    wrong = retry("--max-calls", "-1")
    assert wrong.returncode == 2 and "--max-calls must be a whole number of 0 or more" in wrong.stderr
    Path("app.py").rename("moved.py")
    assert "--file" in retry("--max-calls", "5").stderr and statuses() == ["refused"]
    assert retry("--max-calls", "5", "--file", "moved.py").stdout == "5\n"


def test_a_refusal_that_no_retry_can_mend_suggests_none():
    write("app.py", PAYROLL.replace("uses=[pay]", "uses=[]"))
    said = execute(COMMAND, "run", "app.py").stderr
    assert "Refused (undeclared)" in said and "orchestrator retry" not in said


def test_a_cost_limit_on_a_model_without_a_price_names_the_key_that_gives_it_one():
    write(
        "app.py",
        """
        from orchestrator import Orchestrator
        from orchestrator.testing import ScriptedModel, say
        app = Orchestrator(model=ScriptedModel(say("Hello"), price=None))
        """,
        prelude="",
    )
    write("orchestrator.toml", "limits.max_cost = 1.0", prelude="")
    done = execute(COMMAND, "run", "app.py", "--goal", "Say hello")
    assert done.returncode == 1 and "model.price = {input = 3, output = 15}" in done.stderr
