"""Runs that wait for a person under `orchestrator mcp`: the real command, and the official client."""

import asyncio
import json
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, MCPError, types
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from orchestrator import Orchestrator
from tests.cli.command import COMMAND, execute, write
from tests.mcp.conftest import until

SKILLS = """
import dataclasses
from pydantic import SecretStr
from orchestrator import Orchestrator

Path("pid").write_text(str(os.getpid()))

def note(line):
    with open("ledger", "a") as ledger:
        print(line, file=ledger)

@dataclasses.dataclass
class Receipt:
    paid: str

@tool
def reserve(to: str) -> None:
    note(f"reserved {to}")

@tool
def pay(to: str, api_key: str, amount: float = 250.0) -> str:
    Path("paying").touch()
    while Path("hold").exists():
        time.sleep(0.01)
    note(f"paid {to}")
    return to

@skill(uses=[reserve, pay])
async def refund(ctx, to: str, urgent: bool = False) -> Receipt:
    await ctx.call(reserve(to))
    return Receipt(await ctx.call(pay(to, "hunter2-hunter2").options(goal="Settle the complaint")))

@skill(uses=[reserve])
async def greet(ctx, times: int = 1) -> str:
    await ctx.call(reserve("a card"))
    return " ".join([await ctx.ask_user(f"Who is guest {n}?") for n in range(times)])

@skill(uses=[pay])
async def both(ctx) -> list[str]:
    return await asyncio.gather(ctx.call(pay("Ann", "k")), ctx.ask_user("Who?"), ctx.ask_user("Where?"))

@skill
async def unlock(ctx, pin: SecretStr) -> str:
    return await ctx.ask_user("Which door?") + pin.get_secret_value()

app = Orchestrator([refund, greet, both, unlock], policy=Policy(approve=["pay"]))
"""
ALLOW = "--client-approvals"
ANN = {"to": "Ann"}
PAID_ONCE = ["reserved Ann", "paid Ann"]
eras = pytest.mark.parametrize("version", [LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION])


@pytest.fixture(autouse=True)
def skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("skills.py", SKILLS)


@pytest.fixture
def connect(monkeypatch):
    @asynccontextmanager
    async def connect(*flags, user=None, version=LATEST_MODERN_VERSION, file="skills.py"):
        if version != LATEST_MODERN_VERSION:  # the client has no option for an older handshake
            monkeypatch.setattr("mcp.client.session.LATEST_HANDSHAKE_VERSION", version)
        command = StdioServerParameters(command=COMMAND, args=["mcp", file, *flags], env={"LOGNAME": "dana"})
        with open("stderr", "w") as log:
            async with Client(
                stdio_client(command, log),
                mode="auto" if version == LATEST_MODERN_VERSION else "legacy",
                elicitation_callback=user,
                client_info=types.Implementation(name="desk", version="1"),
                read_timeout_seconds=30,
            ) as client:
                assert client.protocol_version == version
                yield client
        assert "Traceback" not in Path("stderr").read_text()

    return connect


class User:
    """Gives its replies in turn, and with none left leaves the form open."""

    def __init__(self, *replies):
        self.replies, self.forms = list(replies), []

    async def __call__(self, context, params):
        self.forms.append(params.message)
        if not self.replies:
            await asyncio.Event().wait()
        reply = self.replies.pop(0)
        return await reply() if callable(reply) else reply


def accept(**content):
    return types.ElicitResult(action="accept", content=content)


APPROVE = accept(decision="approve")
DECLINE, DISMISS = types.ElicitResult(action="decline"), types.ElicitResult(action="cancel")


def ledger():
    return Path("ledger").read_text().splitlines()


def text(result):
    return "\n".join(block.text for block in result.content)


def waiting(result):
    """The run's id, then those of its items."""
    assert result.is_error and result.meta["orchestrator/status"] == "needs_input", text(result)
    return result.meta["orchestrator/run_id"], *(item["id"] for item in result.meta["orchestrator/pending"])


def collect(client, run_id, **more):
    return client.call_tool("collect_result", {"run_id": run_id, **more})


async def operator(*words):
    done = await asyncio.to_thread(execute, COMMAND, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def histories():
    runs = Orchestrator(store=".orchestrator/runs.db").runs
    return [await runs.history(run.run_id) for run in await runs.runs()]


async def decisions():
    """Those of the newest run."""
    return [(each.action, each.by) for each in (await histories())[0].decisions.values()]


@pytest.mark.parametrize("version", KNOWN_PROTOCOL_VERSIONS)
async def test_a_question_is_answered_in_each_protocol_version(connect, version):
    user, has_forms = User(accept(answer="Zoë")), version >= "2025-06-18"
    async with connect(user=user, version=version) as client:
        result = await client.call_tool("greet")
        if not has_forms:
            run_id, item = waiting(result)
            result = await collect(client, run_id, question_id=item, answer="Zoë")
    assert text(result) == "Zoë" and ledger() == ["reserved a card"]
    assert ["Who is guest 0?" in form for form in user.forms] == [True] * has_forms
    who = "dana in" if has_forms else "the model of"
    assert await decisions() == [("answer", f"{who} the MCP client 'desk'")]


@eras
async def test_an_allowed_client_sees_the_whole_call_and_decides_it(connect, version):
    user = User(APPROVE, DECLINE, accept(decision="reject", text="Too much"))
    async with connect(ALLOW, user=user, version=version) as client:
        assert (await client.call_tool("refund", ANN)).structured_content == {"result": {"paid": "Ann"}}
        assert await decisions() == [("approve", "dana in the MCP client 'desk'")]
        refused = [await client.call_tool("refund", {"to": "Bob"}) for _ in range(2)]
    for shown in (
        "refund > pay",
        '"to": "Ann"',
        '"amount": 250.0',
        '"api_key": "***"',
        "Settle the complaint",
    ):
        assert shown in user.forms[0]
    assert "hunter2" not in user.forms[0]
    assert [result.meta["orchestrator/rule"] for result in refused] == ["denied", "denied"]
    assert ledger() == [*PAID_ONCE, "reserved Bob", "reserved Bob"]


@eras
async def test_approvals_go_to_the_operator_unless_allowed(connect, version):
    user = User(accept(answer="x"), accept(answer="x"), APPROVE)
    async with connect(user=user, version=version) as client:
        run_id, item = waiting(await client.call_tool("both"))
        refused = await collect(client, run_id, question_id=item, answer="approve")
        assert refused.is_error and "cannot give" in text(refused)
        assert len(user.forms) == 2 and not Path("paying").exists()
        await operator("approve", run_id, item)
        assert json.loads(text(await collect(client, run_id))) == ["Ann", "x", "x"]


@pytest.mark.slow
async def test_an_effect_of_unknown_outcome_counts_as_an_approval(connect):
    Path("hold").touch()
    async with connect(ALLOW, user=User(APPROVE)) as client:
        call = asyncio.create_task(client.call_tool("refund", ANN))
        await until(Path("paying").exists)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        with pytest.raises(MCPError):
            await call
    async with connect(user=User()) as client:
        run_id, item = waiting(result := await client.call_tool("refund", ANN))
        assert result.meta["orchestrator/pending"][0]["kind"] == "effect"
        assert "cannot give" in text(await collect(client, run_id, question_id=item, answer="Ann"))
    async with connect(ALLOW, user=User(accept(decision="answer", text="by hand"))) as client:
        assert (await collect(client, run_id)).structured_content == {"result": {"paid": "by hand"}}
    assert ledger() == ["reserved Ann"]


async def test_a_reply_to_a_form_that_was_never_sent_approves_nothing(connect):
    async with connect(user=User()) as client:
        run_id, item = waiting(await client.call_tool("refund", ANN))
        state = json.dumps({"run_id": run_id, "number": 1, "items": [item]})
        results = [
            await client.call_tool("refund", ANN, request_state=each, input_responses={item: APPROVE})
            for each in (state, "nonsense")
        ]
    assert waiting(results[0]) == (run_id, item) and "requestState" in text(results[1])
    assert await decisions() == [] and ledger() == ["reserved Ann"]


@eras
async def test_a_dismissed_form_or_a_bad_reply_leaves_the_run_waiting(connect, version):
    Path("orchestrator.toml").write_text("[mcp_server]\nclient_approvals = true\n")
    bad = [DISMISS, accept(), accept(decision=True), accept(decision="answer", text="Done")]
    if version == LATEST_HANDSHAKE_VERSION:  # later clients raise this themselves
        bad.append(types.ErrorData(code=types.INTERNAL_ERROR, message="No screen"))
    user = User(*bad, APPROVE)
    async with connect(user=user, version=version) as client:
        [(run_id, _)] = {waiting(await client.call_tool("refund", ANN)) for _ in bad}
        assert await decisions() == []
        assert not (await collect(client, run_id)).is_error
    assert ledger() == PAID_ONCE


@eras
@pytest.mark.slow
async def test_several_items_are_each_asked_once(connect, version):
    forms = []

    async def user(context, params):
        forms.append(params.message)
        if "decision" in params.requested_schema["properties"]:
            return APPROVE
        return accept(answer="Bob" if "Who?" in params.message else "Rome")

    async with connect(ALLOW, user=user, version=version) as client:
        assert json.loads(text(await client.call_tool("both"))) == ["Ann", "Bob", "Rome"]
    assert len(forms) == 3 and ledger() == ["paid Ann"]


@pytest.mark.slow
async def test_more_questions_than_a_client_has_rounds_go_on_when_collected(connect):
    async with connect(user=User(*(accept(answer=str(n)) for n in range(12)))) as client:
        run_id, _ = waiting(await client.call_tool("greet", {"times": 12}))
        assert text(await collect(client, run_id)) == "0 1 2 3 4 5 6 7 8 9 10 11"


@eras
@pytest.mark.slow
async def test_the_operator_may_decide_while_a_form_is_open(connect, version):
    async def too_late():
        [history] = await histories()
        await operator("reject", history.info.run_id, history.pending[0].id)
        if version == LATEST_HANDSHAKE_VERSION:  # the server withdraws the form
            await asyncio.Event().wait()
        return APPROVE

    async with connect(ALLOW, user=User(too_late), version=version) as client:
        result = await client.call_tool("refund", ANN)
    assert result.meta["orchestrator/rule"] == "denied" and ledger() == ["reserved Ann"]
    assert ("had already been rejected" in text(result)) == (version == LATEST_MODERN_VERSION)


@eras
@pytest.mark.slow
async def test_a_client_that_gives_up_or_goes_away_loses_nothing(connect, version):
    user = User()
    async with connect(ALLOW, user=user, version=version) as client:
        call = asyncio.create_task(client.call_tool("refund", ANN))
        await until(lambda: len(user.forms) == 1)
        call.cancel()
        call = asyncio.create_task(client.call_tool("refund", ANN))
        await until(lambda: len(user.forms) == 2)
    call.cancel()
    await asyncio.gather(call, return_exceptions=True)
    async with connect(ALLOW, user=User(APPROVE), version=version) as client:
        result = await client.call_tool("refund", ANN)
    assert not result.is_error and "No new run" in text(result)
    assert ledger() == PAID_ONCE and len(await histories()) == 1


async def test_a_result_is_collected_after_a_kill_and_is_the_same_each_time(connect):
    async with connect() as client:
        first = await client.call_tool("refund", ANN)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    run_id, item = waiting(first)
    assert f'call collect_result with run_id "{run_id}"' in text(first) and "hunter2" not in str(first)
    async with connect(file="./skills.py") as client:
        assert await collect(client, run_id) == first
        assert waiting(await client.call_tool("refund", {"urgent": False, **ANN})) == (run_id, item)
        calls = asyncio.gather(*(collect(client, run_id, wait=30) for _ in range(3)))
        await operator("approve", run_id, item)
        results = [*await calls, await collect(client, run_id)]
        assert results == [results[0]] * 4 and results[0].structured_content == {"result": {"paid": "Ann"}}
        assert ledger() == PAID_ONCE
        assert waiting(await client.call_tool("refund", ANN))[0] != run_id


@pytest.mark.slow
async def test_a_run_that_the_operator_resumes_is_waited_for_and_not_repeated(connect):
    async with connect() as client:
        run_id, item = waiting(await client.call_tool("refund", ANN))
        await operator("approve", run_id, item)
        Path("hold").touch()
        resuming = asyncio.create_task(operator("resume", run_id))
        await until(Path("paying").exists)
        call = asyncio.create_task(collect(client, run_id))
        other = waiting(await client.call_tool("refund", {"to": "Bob"}))
        assert not call.done()
        Path("hold").unlink()
        assert json.loads(await resuming) == json.loads(text(await call)) == {"paid": "Ann"}

        await operator("approve", *other)
        await operator("resume", other[0])
        again = await client.call_tool("refund", {"to": "Bob"})
    assert again.structured_content == {"result": {"paid": "Bob"}} and "No new run" in text(again)
    assert ledger() == ["reserved Ann", "reserved Bob", "paid Ann", "paid Bob"]


@pytest.mark.slow
async def test_a_collecting_call_that_times_out_does_not_cancel_the_run(connect):
    async with connect() as client:
        run_id, item = waiting(await client.call_tool("refund", ANN))
        await operator("approve", run_id, item)
        Path("hold").touch()
        with pytest.raises(MCPError):
            await client.call_tool("collect_result", {"run_id": run_id}, read_timeout_seconds=0.5)
        await client.list_tools()  # so that the server has read the cancellation
        Path("hold").unlink()
        assert (await collect(client, run_id)).structured_content == {"result": {"paid": "Ann"}}
    assert ledger() == PAID_ONCE


async def test_a_model_passes_answers_on_and_is_told_of_its_mistakes(connect):
    async with connect("--store", ":memory:") as client:
        asked = await client.call_tool("greet", {"times": 2})
        run_id, item = waiting(asked)
        assert "Who is guest 0?" in text(asked) and "Ask the user" in text(asked)
        for mistake in ({"answer": "Ann"}, {"question_id": item}, {"question_id": "9", "answer": "Ann"}):
            assert f"These wait: {item}" in text(await collect(client, run_id, **mistake))
        assert "'approve' was unexpected" in text(await collect(client, run_id, approve=True))
        twice = [await collect(client, run_id, question_id=item, answer="Ann") for _ in range(2)]
        assert twice[0] == twice[1]
        assert "was not used" in text(await collect(client, run_id, question_id=item, answer="Eve"))
        done = await collect(client, run_id, question_id=waiting(twice[0])[1], answer="Bob", wait=None)
        assert text(done) == "Ann Bob"

        run_id, item = waiting(await client.call_tool("unlock", {"pin": "1234"}))
        assert waiting(await client.call_tool("unlock", {"pin": "9999"}))[0] != run_id
        assert text(await collect(client, run_id, question_id=item, answer="Front")) == "Front1234"


async def test_only_this_servers_runs_are_reached_and_a_skill_keeps_its_name(connect):
    clash = "@skill\nasync def collect_result(ctx) -> str:\n    return 'mine'\n"
    write("other.py", SKILLS.replace("app = Orchestrator([", f"{clash}app = Orchestrator([collect_result, "))
    done = await asyncio.to_thread(execute, COMMAND, "run", "other.py:greet", "--json")
    async with connect() as client:
        theirs, _ = waiting(await client.call_tool("greet"))
    async with connect(file="other.py") as client:
        assert text(await client.call_tool("collect_result")) == "mine"
        for run_id in (json.loads(done.stdout)["run_id"], theirs, "0" * 32, "", "a\x1fb"):
            result = await client.call_tool("orchestrator_collect_result", {"run_id": run_id})
            assert result.is_error and "no run with that id" in text(result)
        ours = await client.call_tool("greet")
        assert waiting(ours)[0] != theirs and "call orchestrator_collect_result" in text(ours)

        await operator("cancel", waiting(ours)[0])
        assert waiting(await client.call_tool("greet"))[0] != waiting(ours)[0]


BOOKING = """
from orchestrator import Call, MCPServer

desk = MCPServer("desk", sys.executable, [{script!r}], env={{"LOG": {log!r}, "LEGACY": "1"}})

@skill(uses=[desk])
async def dine(ctx, place: str):
    form = {{"properties": {{"seats": {{"type": "integer"}}}}}}
    return (await ctx.call(Call("desk.book", question=f"How many at {{place}}?", form=form)))["content"]
"""


@pytest.mark.slow
@eras
async def test_another_servers_question_is_answered_without_cutting_its_call_short(connect, version, desk):
    write("skills.py", BOOKING.format(script=str(desk.script), log=str(desk.log)))
    user = User(accept(answer="many"), accept(answer="4"), DISMISS, DISMISS, DISMISS)
    async with connect(user=user, version=version) as client:
        assert json.loads(text(await client.call_tool("dine", {"place": "Oslo"}))) == {"seats": 4}

        run_id, item = waiting(await client.call_tool("dine", {"place": "Rome"}))
        assert json.loads(text(await collect(client, run_id, question_id=item, answer="2"))) == {"seats": 2}

        run_id, item = waiting(await client.call_tool("dine", {"place": "Bern"}))
        await operator("answer", run_id, item, "3")
        assert json.loads(text(await collect(client, run_id))) == {"seats": 3}

        waiting(await client.call_tool("dine", {"place": "Riga"}))
    assert len(desk.noted("begun")) == 4
    assert [history.info.status for history in await histories()] == ["needs_input", "ok", "ok", "ok"]


@pytest.mark.slow
async def test_after_a_restart_a_run_with_a_secret_argument_goes_on_from_the_original_call(connect):
    async with connect() as client:
        run_id, item = waiting(await client.call_tool("unlock", {"pin": "1234"}))
    async with connect() as client:
        assert "call unlock again" in text(await collect(client, run_id, question_id=item, answer="Front"))
        assert (await client.call_tool("unlock", {"pin": "1234"})).content[0].text == "Front1234"
