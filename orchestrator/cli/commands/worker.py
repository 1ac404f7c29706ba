"""`orchestrator worker`: carries out the runs that are submitted to a cluster."""

import asyncio
import signal
from typing import Annotated

import typer

from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import clustering, options, process
from orchestrator.cli.commands.hosting import keep_unnamed_folders_private, log_to_stderr
from orchestrator.cli.exporting import start_export
from orchestrator.cli.output import say
from orchestrator.cli.project.assemble import Setup, assemble

MaxRuns = Annotated[int, typer.Option("--max-runs", metavar="N", min=1, help="The most runs at once.")]
Drain = Annotated[
    float,
    typer.Option("--drain", metavar="SECONDS", min=0, help="How long a stop waits for effects in flight."),
]


def worker(
    file: options.File = None,
    temporal: clustering.TemporalAddress = None,
    namespace: clustering.Namespace = None,
    task_queue: clustering.TaskQueue = None,
    store: options.StorePath = None,
    max_runs: MaxRuns = 100,
    drain: Drain = 20,
    model: options.ModelName = None,
    setting: options.Settings = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    otlp: options.Otlp = None,
) -> None:
    """Take runs from Temporal and carry them out. SIGTERM or SIGHUP hands them to other workers."""
    from orchestrator.cluster import Worker

    settings = options.read_settings(setting)
    made = assemble(
        Setup.of(
            skills, grant, enable_mcp, file=file, model=model, settings=settings, config=config, store=store
        )
    )
    keep_unnamed_folders_private(made)
    cluster = clustering.cluster_at(made.app, temporal, namespace, task_queue)
    options.check_model(made.app)
    start_export(otlp, made.config.tracing)
    log_to_stderr()
    working = Worker(
        cluster,
        deps=getattr(made.module, "deps", None),
        deps_for=getattr(made.module, "deps_for", None),
        agent=made.main_agent,
        max_runs=max_runs,
        drain=drain,
    )

    def ready() -> None:
        at, count = cluster.temporal, len(made.app.entry_points)
        points = f"{count} entry point{'s' * (count != 1)}"
        say(f"Taking runs of {points} from {at.task_queue!r} in {at.namespace!r} at {at.address}")

    async def work() -> None:
        loop = asyncio.get_running_loop()

        def stop(number: int, _: object) -> None:
            loop.call_soon_threadsafe(working.stop)
            if number in (signal.SIGINT, signal.SIGTERM):  # a terminal that closes may hang up twice
                signal.signal(number, process.leave_at_once)

        for number in process.stop_signals():
            signal.signal(number, stop)  # the event loop has no signal handlers on Windows
        await working.run(ready)

    run_blocking(work())
    process.leave_despite_leftovers(0)  # an abandoned tool may still have its thread
