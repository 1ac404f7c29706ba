import json

import pytest

from orchestrator import Orchestrator, skill
from tests.cli.command import COMMAND, execute, run, write
from tests.core.test_authority import notifier

MAIL = """
from orchestrator import Orchestrator
print("loading")

@tool
def send_email() -> None: ...

@skill(uses=[send_email])
async def notifier(ctx): ...

@skill(uses=[notifier, {uses}])
async def report(ctx): ...

app = Orchestrator([report], policy=Policy({policy}))
"""


def check(*options, uses="", policy=""):
    write("flow.py", MAIL.format(uses=uses, policy=policy))
    return execute(COMMAND, "check", "flow.py", *options)


def test_a_blocked_route_is_shown_once_with_its_fix():
    done = check()
    assert (done.returncode, done.stderr) == (1, "loading\n")
    assert done.stdout.startswith(
        "report  entry point\n"
        "└─ notifier\n"
        "   └─ ✗ send_email  'report' may not cause 'send_email', even through 'notifier'.\n"
        '        To allow it: Policy(indirect={"report": ["send_email"]})\n'
    )


@pytest.mark.parametrize(
    ("policy", "rule"), [("indirect={'report': 'send_*'}", None), ("deny='send_*'", "denied")]
)
def test_a_route_that_is_granted_or_closed_on_purpose_passes(policy, rule):
    done = check("--json", policy=policy)
    found = json.loads(done.stdout)
    assert (done.returncode, found["problems"]) == (0, [])
    assert [(route["allowed"], route["rule"]) for route in found["routes"]] == [(rule is None, rule)] * 2
    assert (found["skills"][0]["direct"], found["skills"][0]["indirect"]) == (["notifier"], ["send_email"])


def test_names_and_globs_that_match_nothing_are_errors():
    policy = "indirect={'summary': 'notifier', '*': '*'}, deny='drop_*'"
    done = check("--json", uses="'notifer', 'read_*'", policy=policy)
    assert done.returncode == 1
    assert [problem["message"] for problem in json.loads(done.stdout)["problems"]] == [
        "The uses of 'report': 'notifer' is the name of no skill or tool. Did you mean 'notifier'?",
        "The uses of 'report': 'read_*' matches no skill or tool.",
        "Policy(indirect=): 'summary' is the name of no skill.",
        "Policy(indirect=): 'notifier' is the name of no tool.",
        "Policy(deny=): 'drop_*' matches no skill or tool.",
    ]


@pytest.mark.parametrize(("use", "code"), [("a", 1), ("*", 0)])
def test_a_cycle_fails_the_check_only_if_it_is_written_out(use, code):
    write("flow.py", f"@skill(uses='b')\nasync def a(ctx): ...\n@skill(uses='{use}')\nasync def b(ctx): ...")
    done = execute(COMMAND, "check", "flow.py")
    assert done.returncode == code and "possible cycle: a > b > a" in done.stdout


def test_names_stay_text():
    uses = r"""'\x1b[2J"]\n<b>\ud800'"""
    assert "\x1b" not in check(uses=uses).stdout
    assert len(json.loads(check("--json", uses=uses).stdout)["problems"]) == 2
    chart = check("--mermaid", uses=uses).stdout
    assert "s0 -. blocked .-x t0" in chart and "#34;#93;#10;#60;b#62;" in chart and "\x1b" not in chart


def test_a_dense_registry_loses_no_problem():
    source = """
    async def body(ctx): ...
    for n in range(330):
        globals()[f"t{n}"] = tool(name=f"t{n}")(lambda: None)
        globals()[f"s{n}"] = skill(name=f"s{n}", uses=["s*", f"t{n}"])(body)
    """
    write("flow.py", source)
    found = json.loads(execute(COMMAND, "check", "flow.py", "--json").stdout)
    assert found["routes_listed"] == "partial"
    assert [len(p["names"]) for p in found["problems"] if p["kind"] == "blocked"] == [329] * 330


@pytest.mark.parametrize("arguments", [[], ["no.py"], ["flow.py:report"], ["flow.py", "--json", "--mermaid"]])
def test_wrong_usage(arguments):
    write("flow.py", MAIL.format(uses="", policy=""))
    done = execute(COMMAND, "check", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith("Error: ")


def test_run_mentions_a_blocked_route_in_plain_words():
    write("flow.py", MAIL.format(uses="", policy=""))
    assert run("flow.py").stderr.startswith("Note: Blocked route: report > notifier > send_email\n")


def test_the_constructor_warns_once_at_the_users_line():
    async def body(ctx): ...

    with pytest.warns(UserWarning, match="Blocked route: a > notifier > send_email") as caught:
        Orchestrator([skill(name=name, uses=[notifier])(body) for name in "ab"])
    assert [(each.category.__name__, each.filename) for each in caught] == [("BlockedRouteWarning", __file__)]
