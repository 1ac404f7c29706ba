"""Temporal, which queues a cluster's runs. It is loaded only for a run that was submitted to one."""

from typing import TYPE_CHECKING

from orchestrator.runs.origin import Origin

if TYPE_CHECKING:
    from orchestrator.temporal.client import Temporal


async def wake_workers(run_id: str, origin: Origin, temporal: "Temporal | None" = None) -> None:
    """Without `temporal`, it goes to the address at which the run was submitted."""
    from orchestrator.temporal.client import nudge

    await nudge(run_id, origin, temporal)
