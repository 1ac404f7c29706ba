"""Runs on a fleet of workers. Temporal queues them and tells who is alive; the journal is in Redis."""

from supervisors.store import StoreError

try:
    from orchestrator.cluster.client import Cluster
    from orchestrator.cluster.worker import Worker
    from orchestrator.temporal.client import ClusterError
except ModuleNotFoundError as error:
    raise StoreError(
        "A cluster needs the 'cluster' extra. "
        f'In a clone of the project, run: pip install ".[cluster]"\n({error})'
    ) from None

__all__ = ["Cluster", "ClusterError", "Worker"]
