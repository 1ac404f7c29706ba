"""`orchestrator serve`: the entry points as an A2A agent."""

import logging
import socket
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import FileSkill, conventional_folders, load_skills
from orchestrator.app import engine_of
from orchestrator.blocking import run_blocking
from orchestrator.cli import clustering, options, process
from orchestrator.cli.assembly import Assembly, Setup, assemble, note
from orchestrator.cli.exporting import start_export
from orchestrator.cli.mcp import File
from orchestrator.cli.problems import Problem, WrongUsage
from orchestrator.live.text import inert
from orchestrator.live.views import write
from supervisors.store import StoreError

Port = Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="0 takes any free port.")]
Host = Annotated[str, typer.Option("--host", metavar="ADDRESS", help="The address to listen on.")]


def serve(
    file: File = None,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    store: options.StorePath = None,
    model: options.ModelName = None,
    skills: options.Skills = None,
    grant: options.Grants = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    otlp: options.Otlp = None,
    temporal: clustering.Address = None,
    namespace: clustering.Namespace = None,
    task_queue: clustering.TaskQueue = None,
) -> None:
    """Offer each entry point as a skill of an A2A agent, over HTTP."""
    try:
        from orchestrator.a2a.listening import Listener
        from orchestrator.a2a.server import A2AServer
    except ImportError as error:
        raise Problem(f"Serving needs an extra: pip install 'skill-orchestrator[a2a]'\n({error})") from None
    clustering.refuse_workers_flags(temporal, model, grant, enable_mcp)
    made = assemble(
        Setup(
            file=file,
            skills=tuple(skills or ()),
            model=model,
            config=config,
            grants=tuple(grant or ()),
            servers=tuple(enable_mcp or ()),
            store=store,
        )
    )
    keep_unnamed_folders_private(made)
    if (cluster := clustering.cluster_if_asked(made.app, temporal, namespace, task_queue)) is None:
        options.check_model(made.app)
    start_export(otlp, made.config.tracing)
    log_to_stderr()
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
    with _bound(host, port) as listening:

        def ready() -> None:
            address = f"[{host}]" if ":" in host else host
            url = f"http://{address}:{listening.getsockname()[1]}"
            _say(f"Serving {len(server.skills)} of {len(made.app.entry_points)} entry points at {url}")
            if token := server.identity.made_token:
                _say(f"Bearer token, good until this server stops: {token}")

        try:
            run_blocking(Listener(server).listen(listening, ready))
        except StoreError as error:
            raise Problem(str(error)) from None
    process.leave_despite_leftovers(0)  # an abandoned tool may still have its thread


def keep_unnamed_folders_private(made: Assembly) -> None:
    """Skills in .claude/skills and the like were put there for the operator's own use."""
    home = made.config_path.parent if made.config_path else Path()
    named = [*(Path(each).expanduser() for each in made.setup.skills)]
    named += [home / Path(each).expanduser() for each in made.config.skills]
    with warnings.catch_warnings(action="ignore"):  # the assembly has reported what is broken
        found = {skill.path for skill in load_skills(*conventional_folders())}
        found -= {skill.path for skill in load_skills(*named)}
    resolved = {path.resolve() for path in found}
    registry, points = engine_of(made.app).registry, made.app.entry_points
    private = {
        name for name, s in points.items() if isinstance(s, FileSkill) and s.path.resolve() in resolved
    }
    if private:
        note(f"{len(private)} SKILL.md skills are not served. To serve their folder, name it: --skills DIR")
        registry.entry_points = {name: skill for name, skill in points.items() if name not in private}


def _bound(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Problem(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port or --host."
        ) from None


class _Inert(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return inert(super().format(record))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Inert("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("a2a").setLevel(logging.CRITICAL)  # it logs callers' mistakes, with what they sent


def _say(text: str) -> None:
    write(sys.stderr, inert(text) + "\n")
