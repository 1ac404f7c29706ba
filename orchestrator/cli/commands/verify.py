"""`orchestrator verify`: a statement against files and folders, with one judge for each document."""

import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.app.orchestrator import engine_of
from orchestrator.cli import options, process
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.foreground import attend, preparing
from orchestrator.cli.pending import Commands
from orchestrator.cli.project.assemble import Assembly, Setup, assemble
from orchestrator.cli.verification.judging import verify_documents
from orchestrator.cli.verification.selection import Selection
from orchestrator.cli.verification.summary import skipped_rows
from supervisors.run import Run


def verify(
    statement: Annotated[str, typer.Argument(metavar="STATEMENT", help="What to check, in quotes.")],
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", readable=False, help="Text, Markdown, HTML, PDF or Word files, or folders."
        ),
    ],
    model: options.ModelName = None,
    setting: options.Settings = None,
    config: options.ConfigPath = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    as_json: options.AsJson = False,
) -> None:
    """Find which documents are for a statement and which against, and count the independent ones.

    Exits with 0 if every document was judged, whatever the verdicts, 2 for wrong usage, and 1 otherwise.
    """
    if not statement.strip():
        raise WrongUsage('The statement is empty. Give one, as in: orchestrator verify "It rained" notes')
    settings = options.read_settings(setting)
    setup = Setup(verifies=True, model=model, settings=settings, config=config, store=store)
    out = process.reserve_stdout() if as_json else sys.stdout
    with preparing():
        made = assemble(setup, quiet=True)
        chosen = _selection(made, paths)
        options.require_model(bool(made.app.model))
        report_trace = start_export(otlp, made.config.tracing)

    def start() -> AbstractAsyncContextManager[Run[Any]]:
        call = verify_documents(statement, chosen.documents, chosen.skipped)
        return made.app.start(call, goal="Check a statement against documents", origin=made.origin())

    attend(made.app, start, Commands(made.app.store, Path.cwd()), out, as_json, report_trace)


def _selection(made: Assembly, paths: list[Path]) -> Selection:
    engine_of(made.app).private_files.hide_from(made.workspace)  # the store may be among the documents
    chosen = Selection(made.workspace, paths)
    if not chosen.documents:
        raise WrongUsage("\n".join(["These paths hold no document to judge.", *skipped_rows(chosen.skipped)]))
    return chosen
