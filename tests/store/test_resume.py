import asyncio
import contextlib
import dataclasses
import datetime
import enum
import json
import math
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

import pydantic
import pytest

from orchestrator import (
    Actor,
    Call,
    Deps,
    Kind,
    Limits,
    MiniAgent,
    Orchestrator,
    Policy,
    Restart,
    StoreError,
    skill,
    tool,
)
from orchestrator.testing import ScriptedModel, call_tool, say, verdict
from tests.core.kit import echo, nap
from tests.core.test_isolation import Box, Crate, Order, Point, Row
from tests.evidence.kit import S, counts, read, witness

pytestmark = pytest.mark.looptime


@pytest.fixture
def done():
    return []


@pytest.fixture
def act(done, machine):
    @tool
    async def act(what: str, die: bool = False) -> int:
        done.append(what)
        if die:
            await machine.die()
        return len(done)

    return act


async def twice(machine, root, *skills, call=None, **options):
    """Run until the process dies, and resume in a new one."""
    await machine.app(root, *skills, **options).run(call or root(), run_id="r")
    assert (await machine.app().runs.runs())[0].status == "interrupted"
    return await machine.app(root, *skills, **options).resume("r")


async def test_finished_calls_return_what_they_recorded_failures_too(machine, act, done):
    @skill(uses=[act])
    async def step(ctx):
        done.append("step")
        return await ctx.call(act("a"))

    @skill
    async def flaky(ctx):
        done.append("flaky")
        raise KeyError("once")

    @skill(uses=[step.with_tools, flaky, act])
    async def main(ctx):
        results = await ctx.gather([step(), flaky(), Call("nowhere")], concurrency=1)
        await machine.die()
        return results[0].value, results[1].error.exception, results[2].error.rule, await ctx.call(act("a"))

    result = await twice(machine, main)
    assert (result.value, done, result.usage.calls) == (
        (2, KeyError, "undeclared", 4),
        ["step", "a", "flaky", "a"],
        4,
    )


class Colour(enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    "value",
    [
        [Point([1]), Box([1]), Crate([1]), Row([1]), Order(xs=[1], link="https://example.com")],
        {(1, "a"): {2}, 3: frozenset("a"), "dict": {"tuple": ()}},
        [Counter("aab"), Colour.RED, Path("a"), Decimal("1.10"), b"\xff", bytearray(b"a"), math.inf, 2**70],
        [datetime.datetime(2026, 1, 2, tzinfo=ZoneInfo("Europe/Oslo")), datetime.timedelta(1), "caf\udce9"],
        [defaultdict(int, a=1), datetime.time(9, tzinfo=ZoneInfo("Europe/Oslo"))],
    ],
)
async def test_a_recorded_value_keeps_its_types(machine, value):
    @tool
    async def make():
        made.append(1)
        return value

    @skill(uses=[make])
    async def main(ctx, given):
        got = await ctx.call(make())
        await machine.die()
        assert ctx.shared["kept"] == value
        return [got, given]

    made = []
    await machine.app(main).run(main(value), shared={"kept": value}, run_id="r")
    assert repr((await machine.app(main).resume("r")).value) == repr([value] * 2) and made == [1]


@pytest.mark.parametrize(
    ("word", "effects", "third"),
    [("answer", "abc", "77"), ("approve", "abcc", "4"), ("reject", "abc", "denied")],
)
async def test_an_effect_whose_end_is_missing_is_put_to_a_person(machine, act, done, word, effects, third):
    steps = [call_tool(act, what="a"), call_tool(act, what="b"), call_tool(act, what="c", die=True)]
    with ScriptedModel([*steps, say("Done")]) as model:
        parked = await twice(machine, act, call=MiniAgent("Work", [act]), model=model)
        [item] = parked.pending
        assert (item.kind, item.arguments["what"], done) == ("effect", "c", list("abc"))
        await getattr(machine.app(), word)("r", item.id, *["77"] * (word == "answer"))
        result = await machine.app(act, model=model).resume("r")
    assert "".join(done) == effects and third in result.messages[-2].text
    assert result.usage.calls == 3 and len(model.requests) == 4


async def test_an_answer_that_does_not_fit_is_asked_for_again(machine, act):
    parked = await twice(machine, act, call=act("a", True))
    await machine.app().answer("r", parked.pending[0].id, "yes")
    [again] = (await machine.app(act).resume("r")).pending
    assert "expected int" in again.question
    await machine.app().answer("r", again.id, "5")
    assert (await machine.app(act).resume("r")).value == 5


async def test_an_interrupted_idempotent_tool_just_runs_again(machine, act, done):
    safe = tool(act.fn, idempotent=True)
    assert (await twice(machine, safe, call=safe("a", True))).value == 2


@pytest.mark.parametrize("changed", ["arguments", "tool"])
async def test_a_different_effect_than_the_recorded_one_is_put_to_a_person(machine, act, done, changed):
    other = tool(act.fn, name="other")

    @skill(uses=[act, other])
    async def main(ctx):
        await ctx.call(act("a") if not machine.deaths else act("b") if changed == "arguments" else other("b"))
        await machine.die()
        await ctx.call(act("c"))

    [item] = (await twice(machine, main)).pending
    assert "the same effect twice" in item.question and done == ["a"]
    assert (await machine.app(main).resume("r")).pending == (item,)
    await machine.app().approve("r", item.id)
    # That decision was about one call, and act("c") may still be standing in for act("a").
    await machine.app().approve("r", (await machine.app(main).resume("r")).pending[0].id)
    assert (await machine.app(main).resume("r")).status == "ok" and done == list("abc")


async def test_a_skills_own_tasks_may_replay_in_any_order(machine, act, done):
    @skill(uses=[act])
    async def main(ctx):
        async def short():
            await ctx.call(act("a"))
            while not machine.deaths:
                await asyncio.sleep(1)
            await ctx.call(act("new"))

        async def long():
            for number in range(20):
                await ctx.call(act(str(number)))
            await machine.die()

        first = asyncio.ensure_future(short())
        try:
            await long()
            await first
        finally:
            first.cancel()

    assert (await twice(machine, main)).status == "ok" and len(done) == 22


@pytest.mark.parametrize("read_only", [True, False])
async def test_a_result_that_no_longer_fits_its_class_is_never_passed_off(machine, read_only):
    def version(*fields):
        cls = dataclasses.make_dataclass("Receipt", [(name, int) for name in fields])

        @tool(read_only=read_only)
        async def fetch() -> cls:
            return cls(*range(len(fields)))

        @skill(uses=[fetch])
        async def main(ctx):
            receipt = await ctx.call(fetch())
            await machine.die()
            return dataclasses.astuple(receipt)

        return machine.app(main)

    await version("a").run(Call("main"), run_id="r")
    result = await version("a", "b").resume("r")
    assert result.value == (0, 1) if read_only else "no longer fits" in result.pending[0].question


async def test_an_effect_whose_result_no_longer_fits_is_not_repeated_by_a_retry(machine, done):
    def version(*fields):
        cls = dataclasses.make_dataclass("Receipt", [(name, int) for name in fields])

        @tool
        async def pay() -> cls:
            done.append("paid")
            return cls(*range(len(fields)))

        @skill(uses=[pay])
        async def main(ctx):
            if (await ctx.attempt(pay())).status != "ok":
                raise ValueError("There is no receipt.")
            await machine.die()

        return machine.app(main)

    await version("a").run(Call("main"), run_id="r")
    app = version("a", "b")
    [item] = (await app.resume("r")).pending
    await app.reject("r", item.id)
    assert (await app.resume("r")).status == "failed"
    assert (await app.retry("r")).status == "failed" and done == ["paid"]


async def test_a_run_whose_root_is_gone_or_changed_stays_resumable(machine):
    @skill
    async def main(ctx, n: int):
        await machine.die()
        return n

    @skill(name="main")
    async def changed(ctx, m: int): ...

    await machine.app(main).run(main(1), run_id="r")
    for app, cause in ((machine.app(), "No skill named 'main'"), (machine.app(changed), "no parameter 'n'")):
        with pytest.raises(StoreError, match=cause):
            await app.resume("r")
    assert (await machine.app(main).resume("r")).value == 1


async def test_a_root_agent_is_stored_with_its_output_type(machine, act):
    hint = dict[str, list[Box] | Literal["none"] | None]
    safe = tool(act.fn, idempotent=True)
    model = ScriptedModel([call_tool(safe, what="a", die=True), say({"a": [{"xs": [1]}]})])
    agent = MiniAgent("Work", [safe], output=hint, input=1).options(
        limits=Limits(max_calls=5), restart=Restart(1, on=KeyError)
    )
    assert (await twice(machine, safe, call=agent, model=model)).value == {"a": [Box([1])]}


@pytest.mark.parametrize("carrier", ["run", "skill", "gather"])
async def test_budgets_continue(machine, carrier):
    limits = {carrier: Limits(max_calls=3 + (carrier != "skill"))}

    @skill(uses=[echo], limits=limits.get("skill"))
    async def busy(ctx):
        results = [await ctx.attempt(echo([machine.deaths, n])) for n in range(2)]
        await machine.die()
        return [result.status for result in results]

    @skill(uses=[busy])
    async def main(ctx):
        return (await ctx.gather([busy()], limits=limits.get("gather")))[0].unwrap()

    assert (await twice(machine, main, limits=limits.get("run"))).value == ["ok", "refused"]


async def test_restarts_are_not_refilled_and_their_failures_are_not_replayed(machine, act, done):
    @skill
    async def flaky(ctx):
        done.append("flaky")
        if done.count("flaky") == 2:
            await machine.die()
        raise OSError

    @skill(uses=[act, flaky], restart=Restart(2))
    async def main(ctx):
        await ctx.call(act("a"))
        await ctx.call(flaky())

    assert (await twice(machine, main)).status == "failed" and done == ["a"] + ["flaky"] * 4


async def test_a_call_that_was_given_up_on_is_not_replayed_as_cancelled(machine):
    @skill(uses=[nap])
    async def main(ctx):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ctx.call(nap(50)), 1)
        await machine.die()

    assert (await twice(machine, main)).status == "ok"


async def test_evidence_survives(machine):
    @tool(source="doc:{name}")
    async def write(name: str, text: str): ...

    @skill(uses=[write])
    async def plant(ctx):
        await ctx.call(write("w", S))
        return ctx.claim("Planted", Kind.HYPOTHESIS)

    @skill(uses=[witness, read, plant.with_tools])
    async def main(ctx):
        idea, *_ = await ctx.gather(
            [plant(), witness("a"), witness("ab"), MiniAgent("Judge", [read], judges=S)]
        )
        await machine.die()
        await ctx.gather([witness("w").options(blind=True), witness("d")])
        return *counts(ctx.support(S)), ctx.claim("So", cites=idea).kind

    model = ScriptedModel([call_tool(read, name="c"), verdict("for", "Document c")])
    assert (await twice(machine, main, model=model)).value == (5, 2, Kind.HYPOTHESIS)


def ledger(act, version=1):
    @skill(uses=[act])
    class Ledger(Actor):
        def __init__(self):
            self.lines = []

        async def receive(self, ctx, message):
            self.lines.append(message * version + ctx.shared.get("mark", ""))
            if message == "slow":
                await asyncio.sleep(9)
                self.lines.append("never")
            await ctx.call(act(message))
            return self.lines

    return Ledger


def bookkeeping(machine, Ledger):
    @skill
    async def clerk(ctx, book, line: str, after: float):
        await asyncio.sleep(after)
        await ctx.call(book.message(line).options(shared={"mark": "!"}))
        return book

    @skill(uses=[Ledger.with_tools, clerk])
    async def main(ctx):
        book = await ctx.start(Ledger)
        results = await ctx.gather([clerk(book, "b", 2), clerk(book, "a", 1)])
        await ctx.attempt(book.message("slow").options(limits=Limits(timeout=1)))
        await machine.die()
        return await ctx.call(results[0].value.message("c"))

    return machine.app(main, policy=Policy(indirect={"clerk": "act"}))


async def test_an_actor_is_rebuilt_from_its_messages_in_order(machine, act, done):
    await bookkeeping(machine, ledger(act)).run(Call("main"), run_id="r")
    changed = await bookkeeping(machine, ledger(act, version=2)).resume("r")
    assert (
        changed.status == "failed" and "message number 1: it now gives another reply" in changed.error.message
    )
    result = await bookkeeping(machine, ledger(act)).resume("r")
    assert (result.value, done) == (["a!", "b!", "slow", "c"], list("abc"))


async def test_deps_keys_and_secrets_never_reach_the_store(machine):
    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr

    @tool(read_only=True)
    async def login(vault: Deps[dict]) -> Login:
        return Login(password=vault["password"])

    @skill(uses=[login])
    async def main(ctx):
        found = await ctx.call(login())
        await ctx.call(MiniAgent("Talk", settings={"extra_headers": {"x-key": "hunter2"}}))
        await machine.die()
        return len(found.password.get_secret_value())

    deps, model = {"password": "hunter2"}, ScriptedModel(lambda _: say("Hi"))
    await machine.app(main, model=model).run(main(), deps=deps, run_id="r")
    await machine.app(model=model).run(MiniAgent("Talk", settings={"extra_headers": {"x-key": "hunter2"}}))
    assert (await machine.app(main, model=model).resume("r", deps=deps)).value == 7
    assert b"hunter2" not in machine.path.read_bytes() and b"Talk" in machine.path.read_bytes()


async def test_storage_grows_with_the_turns_and_not_their_square(tmp_path):
    @tool(read_only=True)
    async def page(n: int) -> str:
        return json.dumps(list(range(n * 1000, n * 1000 + 140)))

    sizes = []
    for turns in (100, 200):
        model = ScriptedModel([*(call_tool(page, n=n) for n in range(turns)), say("Done")])
        app = Orchestrator(model=model, store=tmp_path / f"{turns}.db", limits=Limits(max_tokens=10**9))
        (await app.run(MiniAgent("Read", [page], max_turns=999))).unwrap()
        sizes.append((tmp_path / f"{turns}.db").stat().st_size)
    assert sizes[1] <= 2.5 * sizes[0]
