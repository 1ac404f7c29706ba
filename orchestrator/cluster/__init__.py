"""Runs on a fleet of workers. Temporal queues them and tells who is alive; the journal is in Redis.

cluster = Cluster(Orchestrator([greet], store="redis://localhost:6379/0"), "localhost:7233")
    await Worker(cluster).run()  # in each worker
    result = await cluster.run(greet("Ada"))  # in the submitter

A run is one workflow, TASK_QUEUE/RUN, which starts one heartbeating activity after another. Each activity is
an attempt: it takes the run over in the store, resumes it from the journal, and says how it was left.

Attempts have rising numbers, and the store never gives a run back to a lower one. An attempt waits for a
live owner to hand the run over, or for a silent one's lease to run out. Every write carries the owner's
token, and an effect starts only after its start is written, so a replaced worker can start none.
"""

from actors.values.extras import missing_extra
from supervisors.store import StoreError

try:
    from orchestrator.cluster.client import Cluster
    from orchestrator.cluster.worker import Worker
    from orchestrator.temporal.client import ClusterError
except ModuleNotFoundError as error:
    raise StoreError(f"{missing_extra('A cluster', 'cluster')}\n({error})") from None

__all__ = ["Cluster", "ClusterError", "Worker"]
