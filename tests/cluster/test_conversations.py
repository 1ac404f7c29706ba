"""A served conversation whose turns run on workers."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import orchestrator.a2a  # noqa: F401  (before the SDK, which warns of its own spans)
from orchestrator import Orchestrator, Policy, ToolMessage, UserMessage, skill
from orchestrator.cluster import Cluster, Worker
from orchestrator.testing import ScriptedModel, call_tool, say
from tests.serving.servers import SECRET, pending, serving, value

pytestmark = pytest.mark.service


@skill
async def pay(ctx) -> str:
    return "Paid"


def recite(request):
    if request.goal == "pay" and not isinstance(request.messages[-1], ToolMessage):
        return call_tool("pay")
    return say(" ".join(each.text for each in request.messages if isinstance(each, UserMessage)))


async def test_a_context_is_its_owners_conversation_on_any_worker(address, redis_url, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)

    def cluster():
        app = Orchestrator([pay], model=ScriptedModel(recite), policy=Policy(approve="pay"), store=redis_url)
        return Cluster(app, address, task_queue="contexts")

    @asynccontextmanager
    async def new_worker():
        working = asyncio.create_task((worker := Worker(cluster())).run())
        try:
            yield
        finally:
            worker.stop()
            await working

    front = cluster()
    async with serving(front.app, redis_url, cluster=front, settings={"approvers": ("alice",)}) as served:
        async with new_worker():
            await served.alice.send("one", contextId="c")
            held = await served.alice.send("pay", contextId="c")
        async with new_worker():
            assert value(await served.bob.send("peek", contextId="c")) == "peek"
            approval = {"id": pending(held)[0]["id"], "action": "approve"}
            assert value(await served.alice.send(approval, taskId=held["id"])) == "one pay"
            assert value(await served.alice.send("two", contextId="c")) == "one pay two"
    assert not front.app.model.requests
