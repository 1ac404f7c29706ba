"""The report of a call whose arguments a person changed."""

import pytest

from orchestrator import Orchestrator, Policy, tool

pytestmark = pytest.mark.service


async def test_both_versions_are_shown_and_no_secret(report, store):
    @tool
    async def refund(amount: int, token: str = "") -> None: ...

    app = Orchestrator([refund], policy=Policy(approve=["refund"]), store=store)
    held = await app.run(refund(500))
    await app.approve(held.run_id, held.pending[0].id, arguments={"amount": 77, "token": "hunter2"})
    await app.resume(held.run_id)
    page = await report(app)
    sections = page.locator("#details section")
    ran, asked = await sections.filter(has_text="Arguments").filter(has_not_text="approval").all_inner_texts()
    assert "77" in ran and "500" not in ran and "500" in asked
    assert "hunter2" not in await page.content()
