"""A run of any size, and its report's speed: uv run python -m tests.report.crowd"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from orchestrator import Context, Limits, Orchestrator, skill, tool
from orchestrator.report import html_report
from tests.report.browser import chromium, visit


@tool(read_only=True, source="page:{page}")
async def look(page: int) -> str:
    return f"Page {page} says so."


@skill(uses=[look])
async def member(ctx: Context, number: int) -> str:
    ctx.claim("It is so", cites=await ctx.attempt(look(number % 50)))
    return f"member-{number}-done"


@skill(uses=[member.with_tools])
async def crowd(ctx: Context, size: int) -> None:
    await ctx.gather(member(number) for number in range(size))
    ctx.decide("It is so")


async def run_crowd(store, calls):
    app = Orchestrator([crowd], store=store, limits=Limits(max_calls=calls))
    result = await app.run(crowd(calls // 2))
    result.unwrap()
    return app, result.run_id


PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
ACTIONS = {
    "search": "search_.value = `member-${n}`; search_.dispatchEvent(new Event('input'))",
    "clear": "search_.value = ''; search_.dispatchEvent(new Event('input'))",
    "next call": "document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'j', bubbles: true}))",
    "scroll": "report.getElementById('tree').scrollTop = n * 9000",
}


async def measure(folder):
    app, run_id = await run_crowd(str(folder / "runs.db"), 10_000)
    history, began = await app.runs.history(run_id), time.perf_counter()
    size = (folder / "report.html").write_text(html_report(history))
    print(f"write {time.perf_counter() - began:.2f} s, {size / 1e6:.1f} MB")
    async with chromium() as browser:
        page = await visit(browser, folder / "report.html", [])
        print(f"load {await page.evaluate(f'async () => {{ {PAINTED}; return performance.now() }}'):.0f} ms")
        for name, action in ACTIONS.items():
            timed = (
                "async (n) => { const report = document.querySelector('main').shadowRoot;"
                "const search_ = report.getElementById('search'), began = performance.now();"
                f"{action}; {PAINTED}; return performance.now() - began }}"
            )
            times = [await page.evaluate(timed, n) for n in range(1, 21)]
            print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary)))
