"""`orchestrator serve`: the entry points as an A2A agent."""

import gc
import logging
import socket
import sys
from typing import Annotated

import typer

from actors.values.extras import missing_extra
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import clustering, options, process
from orchestrator.cli.commands.hosting import keep_unnamed_folders_private, log_to_stderr
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.output import say
from orchestrator.cli.project.assemble import Setup, assemble
from supervisors.store import StoreError

# A busy thread keeps the event loop waiting this long after each system call. Python's default is 5 ms.
SWITCH_SECONDS = 0.0005

Port = Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="0 takes any free port.")]
Host = Annotated[str, typer.Option("--host", metavar="ADDRESS", help="The address to listen on.")]


def serve(
    file: options.File = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    store: options.StorePath = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    otlp: options.Otlp = None,
    temporal: clustering.TemporalAddress = None,
    namespace: clustering.Namespace = None,
    task_queue: clustering.TaskQueue = None,
) -> None:
    """Offer each entry point as a skill of an A2A agent, over HTTP."""
    try:
        from orchestrator.a2a.server import A2AServer
        from orchestrator.a2a.server.listening import Listener
        from orchestrator.a2a.server.request_log import Throttle
    except ImportError as error:
        raise Problem(f"{missing_extra('Serving', 'a2a')}\n({error})") from None
    clustering.refuse_workers_flags(temporal, model, setting, grant, enable_mcp)
    settings = options.read_settings(setting)
    made = assemble(
        Setup.of(
            skills, grant, enable_mcp, file=file, model=model, settings=settings, config=config, store=store
        )
    )
    keep_unnamed_folders_private(made)
    cluster = clustering.cluster_if_asked(made.app, temporal, namespace, task_queue)
    start_export(otlp, made.config.tracing)
    log_to_stderr()
    for name in "orchestrator.a2a", "orchestrator.console":
        logging.getLogger(name).setLevel(logging.INFO)
    for name in "uvicorn.error", "asyncio":  # anyone who can connect can make these write
        logging.getLogger(name).addFilter(Throttle())
    sys.setswitchinterval(SWITCH_SECONDS)
    if not made.app.entry_points:
        raise WrongUsage(
            "There is no entry point to offer. Name a Python file with a skill, or pass --skills DIR."
        )
    try:
        server = A2AServer(
            made.app,
            settings=made.config.serve,
            deps=getattr(made.module, "deps_for", None),
            agent=made.main_agent,
            cluster=cluster,
        )
    except (ValueError, OSError) as error:
        raise WrongUsage(str(error)) from None
    with bound(host, port, "--port or --host") as listening:

        def ready() -> None:
            gc.freeze()  # or each large message would pause every request while all modules are scanned
            address = f"[{host}]" if ":" in host else host
            url = f"http://{address}:{listening.getsockname()[1]}"
            say(f"Serving {len(server.skills)} of {len(made.app.entry_points)} entry points at {url}")
            say(f"Console: {url}/console/")
            if token := server.identity.made_token:
                say(f"Bearer token, good until this server stops: {token}")

        try:
            run_blocking(Listener(server).listen(listening, ready, process.stop_signals()))
        except StoreError as error:
            raise Problem(str(error)) from None
    process.leave_despite_leftovers(0)  # an abandoned tool may still have its thread


def bound(host: str, port: int, flags: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Problem(f"Cannot listen on {host}:{port}: {error.strerror}. Try another {flags}.") from None
