"""Reaching Temporal, and telling it that a run has something to do."""

import asyncio
import logging
import os
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any, cast

import msgspec
from msgspec import Struct
from temporalio import runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from orchestrator.runs.origin import CLUSTER, Origin
from orchestrator.temporal.workflow import WAKE, WORKFLOW, Attempt
from supervisors.journal.history import History
from supervisors.store import Outage, StoreError

PATIENCE = timedelta(seconds=10)
# A dead worker may have been handed a workflow task too, and this is added to the takeover.
TASK_TIMEOUT = timedelta(seconds=4)
_log = logging.getLogger("orchestrator.cluster")


class ClusterError(Outage):
    """Temporal cannot do what was asked. The message says why."""


class Placement(Struct, frozen=True):
    """Where a run was submitted. It is kept with the run, and holds no secret."""

    address: str
    namespace: str
    task_queue: str
    heartbeat_timeout: float
    max_deaths: int

    @classmethod
    def of(cls, history: History) -> "Placement":
        if CLUSTER not in history.began.origin:
            raise StoreError(
                f"The run {history.info.run_id} was not submitted to a cluster. Resume it without one."
            )
        return msgspec.convert(history.began.origin[CLUSTER], cls)


class Temporal:
    """What is not given comes from Temporal's variables and profile."""

    def __init__(
        self,
        address: str | None = None,
        namespace: str | None = None,
        task_queue: str | None = None,
        tls: bool | TLSConfig | None = None,
        api_key: str | None = None,
    ) -> None:
        settings = _configured()
        configured = settings.pop("target_host", None), settings.pop("namespace", None)
        self.address: str = (configured[0] or "") if address is None else address
        host, _, port = self.address.rpartition(":")
        if not (host and port.isdigit()) or set(host) & set("/@ "):
            raise ValueError("Temporal's address must be HOST:PORT. Pass it, or set TEMPORAL_ADDRESS.")
        self.namespace: str = namespace or configured[1] or "default"
        self.task_queue = task_queue or os.environ.get("TEMPORAL_TASK_QUEUE") or "orchestrator"
        given = {"tls": tls, "api_key": api_key}
        self._settings: dict[str, Any] = settings | {
            name: value for name, value in given.items() if value is not None
        }
        self._clients: dict[str, Client] = {}

    async def client(self, namespace: str | None = None) -> Client:
        namespace = namespace or self.namespace
        if namespace not in self._clients:
            _forward_logs()
            try:
                async with asyncio.timeout(PATIENCE.total_seconds()):
                    client = await Client.connect(self.address, namespace=namespace, **self._settings)
            except (RuntimeError, ValueError, TimeoutError) as error:
                raise ClusterError(
                    f"Temporal at {self.address} cannot be reached. Check the address, TLS and the API key.\n"
                    f"({str(error) or 'no answer'})"
                ) from None
            await self._require_namespace(client)
            self._clients.setdefault(namespace, client)
        return self._clients[namespace]

    async def _require_namespace(self, client: Client) -> None:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        try:
            await client.workflow_service.describe_namespace(request, timeout=PATIENCE)
        except RPCError as error:
            fix = " Create it, or name another." * (error.status == RPCStatusCode.NOT_FOUND)
            raise ClusterError(
                f"Temporal at {self.address} refused {client.namespace!r}: {error}{fix}"
            ) from None

    async def wake(self, run_id: str, place: Placement) -> None:
        """Starts the run's workflow if it has none. It does no harm to wake a run twice."""
        client = await self.client(place.namespace)
        try:
            await client.start_workflow(
                WORKFLOW,
                Attempt(run_id, place.heartbeat_timeout, place.max_deaths),
                id=_workflow_id(run_id, place),
                task_queue=place.task_queue,
                task_timeout=TASK_TIMEOUT,
                start_signal=WAKE,
                rpc_timeout=PATIENCE,
            )
        except RPCError as error:
            raise ClusterError(f"Temporal at {self.address} did not take the run {run_id}: {error}") from None

    async def has_dropped(self, run_id: str, place: Placement) -> bool:
        """Whether the run's workflow is known to be over. An outage says nothing about that."""
        try:
            handle = (await self.client(place.namespace)).get_workflow_handle(_workflow_id(run_id, place))
            status = (await handle.describe(rpc_timeout=timedelta(seconds=2))).status
        except RPCError as error:
            return error.status == RPCStatusCode.NOT_FOUND
        return status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


def _configured() -> dict[str, Any]:
    try:
        return cast(dict[str, Any], ClientConfig.load_client_connect_config())
    except (RuntimeError, OSError) as error:
        raise ValueError(f"Temporal's settings cannot be read: {error}") from None


def address_for(place: Placement) -> str:
    """The run's own, unless that would send it the credentials of another server."""
    settings = _configured()
    other: str | None = settings.get("target_host")
    if other == place.address or not any(settings.get(key) for key in ("api_key", "tls", "rpc_metadata")):
        return place.address
    if not other:
        raise ValueError(
            f"The run was submitted to {place.address!r}, and Temporal's key or TLS settings name no server. "
            "If they are for that one, set TEMPORAL_ADDRESS or pass --temporal HOST:PORT."
        )
    _log.warning(
        "The run was submitted to %r, but Temporal's key or TLS settings are for %r, so that is used. "
        "If they are different servers, pass --temporal HOST:PORT with the right settings.",
        place.address,
        other,
    )
    return other


async def nudge(run_id: str, origin: Origin, temporal: Temporal | None) -> None:
    """After a decision, which stands whether or not Temporal hears of it."""
    place = msgspec.convert(origin[CLUSTER], Placement)
    try:
        await (temporal or Temporal(address_for(place))).wake(run_id, place)
    except (ClusterError, ValueError) as error:
        _log.warning("The decision is recorded, but a worker may take 15 minutes to find it. %s", error)


@cache
def _forward_logs() -> None:
    """Temporal's core would print its warnings on standard output, among the results."""
    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
    logs = runtime.LoggingConfig(runtime.TelemetryFilter("WARN", "ERROR"), forwarding)
    with suppress(RuntimeError):  # the program has a runtime of its own
        runtime.Runtime.set_default(runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs)))


def _workflow_id(run_id: str, place: Placement) -> str:
    """Another queue of the namespace may have another store, and so a run of the same id."""
    return f"{place.task_queue}/{run_id}"
