"""The bytes that reach standard output."""

import json
import subprocess

import pytest

from tests.cli.command import COMMAND, PATIENCE, environment, run, write

TEXT = "a\rb\x0c\u202e\x1b[0m caf\xe9\r\n"


def returning(expression):
    write("app.py", f"@skill\nasync def job(ctx):\n    return {expression}")


def piped(*options, **env):
    command = [COMMAND, "run", "app.py", *options]
    return subprocess.run(
        command, env=environment(**env), stdout=subprocess.PIPE, timeout=PATIENCE, check=True
    ).stdout


@pytest.mark.parametrize(
    ("value", "expected"),
    [(TEXT, TEXT.encode()), ("caf\udce9.txt", b"caf\xe9.txt\n"), ("\ud800", b"\\ud800\n")],
    ids=["controls", "file name", "half a pair"],
)
def test_a_pipe_gets_a_string_unaltered(value, expected):
    returning(ascii(value))
    assert piped(PYTHONIOENCODING="ascii") == expected


@pytest.mark.parametrize("value", [{"text": TEXT}, ["caf\udce9.txt", TEXT]], ids=["controls", "file name"])
def test_json_reads_back_as_the_value(value):
    returning(ascii(value))
    assert json.loads(piped(PYTHONIOENCODING="ascii")) == value
    assert json.loads(piped("--json"))["value"] == value


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_long_integer_is_written_in_full_up_to_the_limit(options):
    returning("10**5000")
    assert b"1" + b"0" * 5000 in piped(*options)
    returning("10**200_000")
    done = run("app.py", *options)
    assert (done.returncode, done.stdout) == (1, "")
    assert "100000 digits" in done.stderr
