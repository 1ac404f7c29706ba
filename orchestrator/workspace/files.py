"""Reading one file and changing a text file, within limits of size."""

import os
import re
import stat
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from actors.model.documents import DOCUMENTS, HTML, IMAGES, PDF, text_of
from actors.values.blocks import bare
from actors.values.file import MAX_FILE_BYTES, File, media_type_of

MAX_FILE = 10_000_000
MAX_SHOWN = 100_000
_CUT = re.compile(r"\[Cut at [\d,]+ characters\. Go on with offset=\d+\.\]")


def _read_bytes(file: Path, label: str, limit: int) -> bytes:
    try:
        # Checked before opening, since opening a pipe or a device can block or have an effect.
        if not stat.S_ISREG(file.stat().st_mode):
            raise ValueError(f"{label!r} is not a regular file.")
        with file.open("rb") as stream:
            data = stream.read(limit + 1)
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no file {label!r}.") from None
    if len(data) > limit:
        raise ValueError(f"{label!r} is larger than the limit of {limit:,} bytes. Split it.")
    return data


def read_text(file: Path, label: str, limit: int = MAX_FILE) -> str:
    """The text as stored, with its line ends and any byte order mark."""
    data = _read_bytes(file, label, limit)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{label!r} is not UTF-8 text (line {line}). Save it as UTF-8.") from None


def as_shown(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_any(file: Path, label: str, offset: int, limit: int | None, as_text: bool = False) -> str | File:
    """An image or a whole PDF as a `File`, and anything else as lines of text."""
    if offset < 1 or (limit is not None and limit < 1):
        raise ValueError("offset and limit count lines, from 1.")
    media_type = media_type_of(file.name)
    # HTML is also source code, and whoever edits it must see it as it is stored.
    if media_type not in IMAGES.keys() | DOCUMENTS or (media_type == HTML and not as_text):
        return _lines(read_text(file, label), label, offset, limit)
    whole = File(_read_bytes(file, label, MAX_FILE_BYTES), media_type, label)
    if media_type in IMAGES or (media_type == PDF and not (as_text or limit or offset > 1)):
        return whole
    return _lines(text_of(whole), label, offset, limit)


def _lines(whole: str, label: str, offset: int, limit: int | None) -> str:
    lines = as_shown(whole).split("\n")
    if offset > len(lines):
        raise ValueError(f"{label!r} ends before line {offset}.")
    text = "\n".join(lines[offset - 1 :][:limit])
    if len(text) <= MAX_SHOWN:
        return text
    shown = text[:MAX_SHOWN].rpartition("\n")[0] or text[:MAX_SHOWN]
    following = offset + shown.count("\n") + 1
    return f"{shown}\n[Cut at {MAX_SHOWN:,} characters. Go on with offset={following}.]"


def numbers_of(arguments: Mapping[str, Any], text: str) -> range:
    """The line numbers of what `read_any` gave for these arguments. The note of a cut gets none."""
    first, is_cut = arguments.get("offset", 1), _CUT.fullmatch(text.rpartition("\n")[2])
    return range(first, first + text.count("\n") + (not is_cut))


def write_text(file: Path, label: str, text: str) -> None:
    """Replaces the file in one step, so that nobody sees half of it and no hard link is written through."""
    data = text.encode()
    if len(data) > MAX_FILE:
        raise ValueError(f"{label!r} would be larger than the limit of {MAX_FILE:,} bytes. Split it.")
    exists = os.path.lexists(file)
    if exists and not file.is_file():
        raise ValueError(f"{label!r} is not a regular file.")
    if exists and not os.access(file, os.W_OK):
        raise PermissionError(f"{label!r} is read-only.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            if exists:
                draft.chmod(stat.S_IMODE(file.stat().st_mode))
            stream.write(data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def edited(text: str, label: str, old: str, new: str, replace_all: bool) -> str:
    if not old:
        raise ValueError("old_string is empty. To make a file, use write_file.")
    if text.count("\r\n") * 2 > text.count("\n"):  # a reader is shown plain line ends
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    count = text.count(old)
    if count == 0:
        raise ValueError(
            f"old_string is not in {label!r}. "
            + (
                "Leave out the line numbers and the | that start each line."
                if bare(old) in text
                else "Read the file again and copy the text exactly, with its indentation."
            )
        )
    if count > 1 and not replace_all:
        raise ValueError(f"old_string is in {label!r} {count} times. Give more of it, or set replace_all.")
    if len(text) + count * (len(new) - len(old)) > MAX_FILE:
        raise ValueError(f"{label!r} would be larger than the limit of {MAX_FILE:,} bytes. Split it.")
    return text.replace(old, new)
