"""Add the file for today's format. An existing one is never replaced."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from orchestrator.stores.database import VERSION
from tests.store.kept import FORMATS, make

with TemporaryDirectory() as folder:
    asyncio.run(make(made := Path(folder, "runs.db")))
    with (FORMATS / f"{VERSION}.sqlite").open("xb") as kept:
        kept.write(made.read_bytes())
