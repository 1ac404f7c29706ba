"""The console on runs that workers carry out."""

from orchestrator import Call, Limits, Orchestrator, Policy
from orchestrator.cluster import Cluster
from tests.cluster.fleet import until
from tests.serving.servers import SECRET, serving


async def test_workers_go_on_after_a_decision_and_after_a_retry(fleet, monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_SECRET", SECRET)
    await fleet.start()
    app = Orchestrator(store=fleet.store, policy=Policy(approve="charge"))
    cluster = Cluster(app, fleet.address, task_queue=fleet.queue)
    held = await cluster.run(Call("order", name="a"), limits=Limits(max_calls=1))
    failed = await cluster.run(Call("broken"))
    async with serving(app, fleet.store, settings={"operators": ["carol"]}, cluster=cluster) as served:
        decision = {"run": held.run_id, "id": held.pending[0].id, "action": "approve"}
        for name, body in ("decide", decision), ("retry", {"run": failed.run_id}):
            assert (await served.carol.request("POST", f"/console/api/{name}", json=body)).json()["goes_on"]
        await until(lambda: fleet.lines("ledger") == ["a/0"])
        await until(lambda: sum(line.startswith("broken") for line in fleet.lines("reached")) == 2)
