"""The options that put a command on a cluster."""

from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator import Orchestrator
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.options import check_model

if TYPE_CHECKING:
    from orchestrator.cluster import Cluster

TemporalAddress = Annotated[
    str | None,
    typer.Option(
        "--temporal",
        metavar="HOST:PORT",
        help="The Temporal server of a cluster. TLS and the API key come from its TEMPORAL_* variables.",
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", metavar="NAME", help="Temporal's namespace, if not 'default'.")
]
TaskQueue = Annotated[
    str | None,
    typer.Option("--task-queue", metavar="NAME", help="The workers' task queue, if not 'orchestrator'."),
]


def cluster_at(app: Orchestrator, address: str | None, namespace: str | None, queue: str | None) -> "Cluster":
    from orchestrator.cluster import Cluster

    try:
        return Cluster(app, address, namespace=namespace, task_queue=queue)
    except ValueError as error:
        raise WrongUsage(str(error)) from None


def refuse_workers_flags(address: str | None, *given: object) -> None:
    if address is not None and any(given):
        raise WrongUsage("With --temporal, pass --model, --setting, --grant and --enable-mcp to the workers.")


def cluster_if_asked(
    app: Orchestrator, address: str | None, namespace: str | None, queue: str | None
) -> "Cluster | None":
    """TEMPORAL_ADDRESS alone does not ask for one: it may be set for another program."""
    if address is not None:
        return cluster_at(app, address, namespace, queue)
    if namespace or queue:
        raise WrongUsage("--namespace and --task-queue need --temporal HOST:PORT.")
    check_model(app)  # workers bring their own
    return None


def arguments(temporal: str | None, namespace: str | None, task_queue: str | None) -> list[str]:
    """The flags that were given, for a command that the user is to paste."""
    flags = {"--temporal": temporal, "--namespace": namespace, "--task-queue": task_queue}
    return [word for flag, value in flags.items() if value for word in (flag, value)]
