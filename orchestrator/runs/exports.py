"""A run as one file."""

import json
import os
from pathlib import Path

from supervisors.conversation.archived import history_of
from supervisors.journal.history import History
from supervisors.replay.archive import Archive, archive_from
from supervisors.store import StoreError

MOST_BYTES = 1_000_000_000


def write_export(archive: Archive, file: Path) -> None:
    """To a new file, which only its owner can read."""
    text = json.dumps(archive.as_data(), indent=1) + "\n"
    if len(text) > MOST_BYTES:
        raise StoreError(f"The run takes over {MOST_BYTES:,} bytes, which is too much to export.")
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "w", encoding="ascii") as out:
                out.write(text)
        except OSError:
            file.unlink()
            raise
    except FileExistsError:
        raise StoreError(f"{file} exists already, and an export replaces nothing. Name a new file.") from None
    except OSError as error:
        raise StoreError(f"The run could not be exported to {file}: {error.strerror}.") from None


async def read_export(file: Path) -> tuple[Archive, History]:
    """Raises `StoreError` unless the file is whole and sound."""
    data = _data_in(file)
    try:
        archive = archive_from(data)
    except StoreError as error:
        raise StoreError(f"{file} {error}") from None
    try:
        return archive, await history_of(archive)
    except StoreError as error:
        why = str(error).removesuffix(" Restore the store from a backup.")
        raise StoreError(f"{file} cannot be replayed. {why} Export the run again.") from None


def _data_in(file: Path) -> object:
    try:
        if file.stat().st_size > MOST_BYTES:
            raise StoreError(f"{file} has over {MOST_BYTES:,} bytes, and so is not an exported run.")
        return json.loads(file.read_bytes())
    except OSError as error:
        raise StoreError(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{file} is damaged, or is not an exported run: {error}.") from None
