"""Deciding many items reads the journal once at most, and never on stale knowledge."""

import asyncio

import pytest

from orchestrator import Orchestrator, Policy, StoreError, skill, tool
from tests.store.kit import Mortal

COUNT = 30


class Counting(Mortal):
    reads = 0

    async def read(self, run_id, *after):
        self.reads += not after
        return await self._store.read(run_id, *after)


@tool
async def send(number: int) -> int:
    return number


@skill(uses=[send])
async def send_all(ctx) -> list[int]:
    return [result.unwrap() for result in await ctx.gather(map(send, range(COUNT)))]


@skill
async def ask_all(ctx) -> None:
    await asyncio.gather(*(ctx.ask_user(f"Number {number}?") for number in range(COUNT)))


@pytest.fixture
def app(tmp_path):
    return Orchestrator([send_all], store=Counting(tmp_path / "runs.db"), policy=Policy(approve="send"))


async def test_deciding_on_a_live_run_reads_no_journal(app):
    async with app.start(send_all()) as run:
        while len(run.pending()) < COUNT:
            await asyncio.sleep(0.01)
        for item in run.pending():
            await app.approve(run.run_id, item.id)
        assert (await run.result()).value == list(range(COUNT))
    assert app.store.reads == 0


async def test_deciding_on_a_suspended_run_reads_its_journal_once(app):
    held = await app.run(send_all())
    for item in held.pending:
        await app.approve(held.run_id, item.id)
    assert app.store.reads == 1
    assert (await app.resume(held.run_id)).value == list(range(COUNT))


async def test_later_decisions_are_checked_like_the_first(app):
    held = await app.run(send_all())
    first, second, *_ = (item.id for item in held.pending)
    await app.approve(held.run_id, first)
    with pytest.raises(StoreError, match="takes approve or reject, not answer"):
        await app.answer(held.run_id, second, "yes")
    await app.reject(held.run_id, second)
    with pytest.raises(StoreError, match="already decided"):
        await app.approve(held.run_id, second)


async def test_a_run_that_another_app_has_ended_takes_no_more_decisions(app, tmp_path):
    held = await app.run(send_all())
    await app.approve(held.run_id, held.pending[0].id)
    await Orchestrator(store=tmp_path / "runs.db").cancel(held.run_id)
    with pytest.raises(StoreError, match="has ended as cancelled"):
        await app.approve(held.run_id, held.pending[1].id)


async def test_a_new_run_under_an_old_id_is_not_taken_for_the_old_one(app, tmp_path):
    held = await app.run(send_all(), run_id="r")
    await app.approve("r", held.pending[0].id)
    other = Orchestrator(store=tmp_path / "runs.db")
    await other.runs.prune(0, unfinished=True)
    await other.run(ask_all(), run_id="r")
    with pytest.raises(StoreError, match="no pending item"):
        await app.approve("r", held.pending[1].id)
