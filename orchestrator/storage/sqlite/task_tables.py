"""The tables for tasks, which stand beside the runs' in one file. Every name in them is encoded by `key`."""

from typing import Any

from orchestrator.storage.sqlite.rows import Database
from orchestrator.storage.tasks.keys import key, name
from orchestrator.storage.tasks.records import RUNNING, TERMINAL, NotOwner, StoredTask, TaskNotFound

IS_RUNNING = f"state IN {RUNNING}"
HAS_ENDED = f"state IN {TERMINAL}"
IS_WAITING = "state = 'input-required'"
COLUMNS = "id, owner, context, version, state, status_time, data"
PARTS_OF_A_TASK = "task_events", "task_shares", "task_configs"
_SCHEMA = (
    # `rings` grows with each change that a subscriber in another process must wake for.
    """TABLE IF NOT EXISTS tasks (id TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, context TEXT NOT NULL,
        version INTEGER NOT NULL, state TEXT NOT NULL, status_time INTEGER NOT NULL, message TEXT,
        written REAL NOT NULL, rings INTEGER NOT NULL DEFAULT 0, data BLOB NOT NULL)""",
    "UNIQUE INDEX IF NOT EXISTS tasks_by_message ON tasks (owner, message)",
    "INDEX IF NOT EXISTS tasks_by_owner ON tasks (owner, status_time, id)",
    "INDEX IF NOT EXISTS tasks_by_state ON tasks (owner, state, status_time, id)",
    "INDEX IF NOT EXISTS tasks_by_context ON tasks (owner, context, status_time, id)",
    f"INDEX IF NOT EXISTS tasks_running ON tasks (id) WHERE {IS_RUNNING}",
    f"INDEX IF NOT EXISTS tasks_idle ON tasks (written) WHERE NOT {IS_RUNNING}",
    f"INDEX IF NOT EXISTS tasks_waiting ON tasks (id, owner, version) WHERE {IS_WAITING}",
    """TABLE IF NOT EXISTS task_events (task TEXT NOT NULL, version INTEGER NOT NULL, state TEXT NOT NULL,
        data BLOB NOT NULL, PRIMARY KEY (task, version))""",
    """TABLE IF NOT EXISTS task_shares (task TEXT NOT NULL, reader TEXT NOT NULL,
        PRIMARY KEY (task, reader))""",
    # A configuration's outbox is the task's events after version `sent`. `due` is null while there are none.
    """TABLE IF NOT EXISTS task_configs (task TEXT NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL,
        sent INTEGER NOT NULL, due REAL, attempts INTEGER NOT NULL DEFAULT 0, lease TEXT, data BLOB NOT NULL,
        PRIMARY KEY (task, owner, id))""",
    "INDEX IF NOT EXISTS task_configs_queue ON task_configs (owner, due) WHERE due IS NOT NULL",
    "TABLE IF NOT EXISTS tasks_expired (id TEXT NOT NULL PRIMARY KEY)",
    "TABLE IF NOT EXISTS tasks_probe (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
)


def add_tables(db: Database) -> None:
    for statement in _SCHEMA:
        db.execute(f"CREATE {statement}")


def stored(row: Any) -> StoredTask:
    task_id, owner, context, *rest = row
    return StoredTask(name(task_id), name(owner), name(context), *rest)


def readable(db: Database, caller: str, task_id: str, columns: str = "1") -> Any:
    row = db.execute(
        f"""SELECT {columns} FROM tasks WHERE id = :task AND (owner = :caller
            OR EXISTS (SELECT 1 FROM task_shares WHERE task = :task AND reader = :caller))""",
        {"task": key(task_id), "caller": key(caller)},
    ).fetchone()
    if row is None:
        raise TaskNotFound
    return row


def require_owner(db: Database, caller: str, task_id: str) -> None:
    if readable(db, caller, task_id, "owner") != (key(caller),):
        raise NotOwner
