"""The report of a run that ended badly opens on the cause."""

import asyncio

import pytest

from orchestrator import Context, Limits, Orchestrator, skill, tool
from tests.report.browser import selected

pytestmark = pytest.mark.service


@tool(read_only=True)
async def fetch(number: int) -> None:
    if number == 2:
        raise OSError("the line dropped")
    await asyncio.Event().wait()


@skill(uses=[fetch])
async def branch(ctx: Context, number: int) -> None:
    await ctx.call(fetch(number))


async def test_fail_fast_opens_on_the_call_that_failed_and_not_on_one_that_it_cancelled(report, store):
    @skill(uses=[branch.with_tools])
    async def main(ctx: Context) -> None:
        for result in await ctx.gather(map(branch, range(4)), fail_fast=True):
            result.unwrap()

    app = Orchestrator([main], store=store)
    assert (await app.run(main(), run_id="r")).status == "cancelled"
    page = await report(app)
    assert await selected(page) == "0.2.0"
    assert "the line dropped" in await page.inner_text("#details")
    assert await page.inner_text("#next code") == "await app.retry('r')"


async def test_a_limit_opens_on_the_first_call_that_it_refused(report, store):
    @tool(read_only=True)
    async def look(number: int) -> None: ...

    @skill(uses=[look])
    async def main(ctx: Context) -> None:
        for number in range(6):
            await ctx.attempt(look(number))
        await ctx.call(look(6))

    app = Orchestrator([main], store=store, limits=Limits(max_calls=3))
    assert (await app.run(main())).error.rule == "max_calls"
    page = await report(app)
    assert await selected(page) == "0.3"
    assert "raise the limit" in await page.inner_text("#next")
