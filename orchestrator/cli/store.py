"""Which store a command works on, and finding a run in it."""

import os
from pathlib import Path
from typing import Any

from orchestrator.app.run_sync import run_blocking
from orchestrator.cli.errors import WrongUsage
from orchestrator.config import FILE_NAME, Config, read_config
from orchestrator.runs.stored import StoredRuns
from orchestrator.runs.text import one_line
from orchestrator.storage.backends import path_of, store_at, url_of
from orchestrator.temporal import wake_workers
from orchestrator.workspace.project import project_root
from supervisors.journal.history import History
from supervisors.store import RunInfo, Store

DEFAULT = ".orchestrator/runs.db"
MEMORY = ":memory:"


def asked_for(flag: str | None) -> str | None:
    if flag is not None and not flag.strip():
        raise WrongUsage("--store is empty. It takes the path of a SQLite file, or a Redis URL.")
    return flag or os.environ.get("ORCHESTRATOR_STORE") or None


def written_in(config: Config, home: Path) -> str | None:
    if config.store is None or config.store == MEMORY or "://" in config.store:
        return config.store
    return str(home / os.path.expanduser(config.store))


def name_of(store: Store | None) -> str:
    summary: str = getattr(store, "summary", MEMORY)
    return summary if url_of(store) else str(path_of(store) or MEMORY)


def located(flag: str | None, here: Path = Path()) -> Store:
    """The store of a command that loads no Python file."""
    try:
        if (location := asked_for(flag)) is None:
            named = os.environ.get("ORCHESTRATOR_CONFIG")
            file = here / named if named else project_root(here) / FILE_NAME
            location = written_in(read_config(file), file.parent) if named or os.path.lexists(file) else None
        return store_at(location or project_root(here) / DEFAULT)
    except ValueError as error:
        raise WrongUsage(str(error)) from None


class Shelf:
    """The runs that are there already. It never makes a store."""

    def __init__(self, flag: str | None) -> None:
        self.store = located(flag)
        self.path, self.name = path_of(self.store), name_of(self.store)
        self.runs = StoredRuns(self.store, wake_workers)

    @property
    def exists(self) -> bool:
        if url_of(self.store):
            return True
        return self.path is not None and os.path.exists(self.path) and os.path.getsize(self.path) > 0

    @property
    def absence(self) -> str:
        return f"There is no store at {self.name}. Go to the run's folder, or pass --store PATH."

    def listed(self, **filters: Any) -> list[RunInfo]:
        return run_blocking(self.runs.runs(**filters)) if self.exists else []

    def find(self, start: str) -> str:
        if not self.exists:
            raise WrongUsage(self.absence)
        found = [info for info in self.listed(search=start) if start and info.run_id.startswith(start)]
        if any(info.run_id == start for info in found):
            return start
        if not found:
            raise WrongUsage(f"There is no run {start!r} in {self.name}. To list them: orchestrator runs")
        if len(found) > 1:
            some = "".join(f"\n  {info.run_id}  {one_line(info.name, 60)}" for info in found[:10])
            raise WrongUsage(f"{len(found):,} runs start with {start!r}. Give more of the id:{some}")
        return found[0].run_id

    def history(self, start: str) -> History:
        return run_blocking(self.runs.history(self.find(start)))
