"""What was put to a person, and what to do about a run that stands still."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import Context, Orchestrator, Policy, skill, tool
from orchestrator.report import html_report
from tests.report.browser import details, found, names

pytestmark = pytest.mark.service


@tool
async def refund(order: int, amount: float = 250.0, token: str = "hunter2") -> None: ...


@skill(uses=[refund])
async def refunds(ctx: Context, orders: list[int]) -> None:
    await ctx.gather(map(refund, orders))


@pytest.fixture
def app(store):
    return Orchestrator([refunds], policy=Policy(approve=["refund"]), store=store)


async def test_approvals_are_listed_with_their_defaults_and_found_by_their_state(report, app, store):
    held = await app.run(refunds([1041, 1042, 1043]), run_id="r")
    await app.approve("r", held.pending[0].id, by="maria")
    await app.reject("r", held.pending[1].id, "Too late", by="li")
    page = await report(app)
    assert "order: 1043\namount: 250.0" in await page.inner_text("#details .card")
    assert "hunter2" not in await page.content()
    assert "A person must decide 1 request" in await page.inner_text("#next")
    assert await page.inner_text("#next code") == "await app.resume('r')"

    await page.get_by_role("button", name="Approvals (3)").click()
    states = page.locator("#approvals .badge")
    assert await states.all_text_contents() == ["waiting for a person", "approved", "rejected"]
    program, *words = shlex.split(await page.locator("#approvals .command").first.inner_text())
    await page.locator("#approvals .link").last.click()
    assert "Too late" in await page.inner_text("#details")
    for word, call in (
        ("approved", "0.0"),
        ("rejected", "0.1"),
        ("waiting", "0.2"),
        (held.pending[1].id, "0.1"),
    ):
        assert await found(page, word) == ("1 of 4 calls", call)
        assert await states.count() == 1

    subprocess.run(
        [Path(sys.executable).with_name(program), *words, "--store", store], check=True, capture_output=True
    )
    page = await report(app)
    assert await page.inner_text("h1 .badge") == "ready to resume"
    assert "has not gone on yet" in await page.inner_text("#next")
    assert await page.inner_text("#next code") == "await app.resume('r')"

    await app.resume("r")
    assert await (await report(app)).locator("#next").is_hidden()


async def test_a_long_argument_does_not_hide_the_next(store):
    @tool
    async def post(text: str, to: str = "everyone") -> None: ...

    app = Orchestrator([post], policy=Policy(approve=["post"]), store=store)
    await app.run(post("word " * 10_000), run_id="r")
    assert "to: everyone" in html_report(await app.runs.history("r"))


async def test_a_cancelled_approval_says_so(report, app):
    await app.run(refunds([1042]), run_id="r")
    await app.runs.cancel("r", by="maria")
    page = await report(app)
    assert await names(page) == ["refunds", "refund"]
    assert await page.locator("#tree .badge").all_text_contents() == ["cancelled", "cancelled"]
    assert "cancelled before anybody decided" in await details(page, "refund")
    assert await page.locator("#next").is_hidden()


SHOP = """
from orchestrator import Orchestrator, skill

@skill
async def pay(ctx) -> None:
    await ctx.ask_user("Whom?")

app = Orchestrator([pay])
"""


async def test_a_run_from_the_command_line_goes_on_by_a_command(report, store, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    program = Path(sys.executable).with_name("orchestrator")
    words = [program, "run", "shop.py:pay", "--store", store]
    subprocess.run(words, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    app = Orchestrator(store=store)
    [run] = await app.runs.runs()
    assert await (await report(app)).inner_text("#next code") == f"orchestrator resume {run.run_id}"
