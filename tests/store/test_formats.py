"""Stores that earlier releases wrote still open and resume."""

import shutil

import pytest

from orchestrator.stores.database import VERSION
from orchestrator.testing import ScriptedModel
from tests.store.kept import FORMATS, Report, app_on


@pytest.fixture(params=range(1, VERSION + 1))
def app(request, tmp_path):
    with ScriptedModel([]) as silent:
        yield app_on(shutil.copy(FORMATS / f"{request.param}.sqlite", tmp_path), silent)


async def test_a_finished_run_gives_its_result_and_who_decided(app):
    listed = [(run.run_id, run.status) for run in await app.runs.runs()]
    assert listed == [("suspended", "needs_input"), ("finished", "ok")]
    assert (await app.resume("finished")).value == Report("staff", 42, 2)
    [decision] = (await app.runs.history("finished")).decisions.values()
    assert (decision.action, decision.by) == ("approve", "reviewer")


async def test_a_suspended_run_goes_on_with_its_actor_and_evidence_and_asks_no_model(app):
    [item] = (await app.runs.history("suspended")).pending
    assert (item.path, item.arguments) == (("review", "publish"), {"to": "customers"})
    await app.approve("suspended", item.id)
    result = await app.resume("suspended")
    assert result.value == Report("customers", 42, 2)
    assert result.usage == (await app.resume("finished")).usage and result.usage.tokens
