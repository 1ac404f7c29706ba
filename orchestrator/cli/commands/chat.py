"""`orchestrator chat`: a conversation with the main agent, in which each message is a run."""

import typer

from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import attaching, continuing, options, process
from orchestrator.cli.exporting import start_export
from orchestrator.cli.foreground import preparing
from orchestrator.cli.project.assemble import Setup, assemble


def chat(
    file: options.File = None,
    last: continuing.Continue = False,
    conversation: continuing.ConversationId = None,
    attach: attaching.Attach = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    allow_ignored: options.AllowIgnored = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
) -> None:
    """Talk with the main agent. Off a terminal, each line of standard input is a message."""
    from orchestrator.cli.chatting.session import Chat  # its libraries would slow every other command's start

    setup = Setup.of(
        skills,
        grant,
        enable_mcp,
        file=file,
        model=model,
        settings=options.read_settings(setting),
        config=config,
        store=store,
        allow_ignored=tuple(allow_ignored or ()),
        local=True,
    )
    files = attaching.read_files(attach or ())
    with preparing():
        made = assemble(setup, ask=True)
        options.require_model(bool(made.app.model))
        options.check_model(made.app)
        earlier = continuing.continued(made.app, last, conversation)
        session = Chat(made, earlier, files, start_export(otlp, made.config.tracing))
    code = run_blocking(session.converse())
    if session.has_leftovers:
        process.leave_despite_leftovers(code)
    process.wait_for_no_thread(code)
    raise typer.Exit(code)
