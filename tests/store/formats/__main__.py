"""Add the files that today's formats lack. An existing one is never replaced."""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.storage.redis import connection as redis
from orchestrator.storage.sqlite import database
from tests.services.valkey import valkey
from tests.store import kept_chats
from tests.store.formats.dumps import dump
from tests.store.kept import FORMATS, SECRET, make_runs, make_tasks


def on_sqlite(make):
    with TemporaryDirectory() as folder:
        asyncio.run(make(made := Path(folder, "runs.db")))
        return made.read_bytes()


def on_redis(make):
    with valkey() as server:
        asyncio.run(make(url := server.fresh_url()))
        return dump(url)


os.chdir("/")  # a journal records the folder in which its run began
os.environ["ORCHESTRATOR_SECRET"] = SECRET
for name, on, make in (
    (f"{database.VERSION}.sqlite", on_sqlite, make_runs),
    (f"{database.VERSION}.tasks.sqlite", on_sqlite, make_tasks),
    (f"{redis.VERSION}.redis.json", on_redis, make_runs),
    (f"{redis.VERSION}.tasks.redis.json", on_redis, make_tasks),
    (f"{database.VERSION}.chats.sqlite", on_sqlite, kept_chats.make),
    (f"{redis.VERSION}.chats.redis.json", on_redis, kept_chats.make),
):
    if not (FORMATS / name).exists():
        data = on(make)
        with (FORMATS / name).open("xb") as kept:
            kept.write(data)
        print(f"Added {name}")
