"""`orchestrator console`: the store in a browser."""

import logging

from actors.values.extras import missing_extra
from orchestrator.app.run_sync import run_blocking
from orchestrator.cli import options, process
from orchestrator.cli.commands.hosting import log_to_stderr
from orchestrator.cli.commands.serve import Port, bound
from orchestrator.cli.errors import Problem, WrongUsage
from orchestrator.cli.output import say
from orchestrator.cli.store import Shelf


def console(store: options.StorePath = None, port: Port = 0) -> None:
    """Show what waits, the runs and their costs in a browser, on this machine only."""
    try:
        from orchestrator.cli.local_console import LocalConsole
    except ImportError as error:
        raise Problem(f"{missing_extra('The console', 'a2a')}\n({error})") from None
    shelf = Shelf(store)
    if not shelf.exists:
        raise WrongUsage(shelf.absence)
    log_to_stderr()
    logging.getLogger("orchestrator.console").setLevel(logging.INFO)
    with bound("127.0.0.1", port, "--port") as listening:
        local = LocalConsole(shelf.runs, listening)

        def ready() -> None:
            say(f"The console for {shelf.name} is at this link, which is good until it stops:\n{local.link}")

        run_blocking(local.listen(ready, process.stop_signals()))
