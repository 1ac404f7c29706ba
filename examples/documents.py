"""Tools that see one folder of text documents, and nothing outside it."""

import os
from pathlib import Path
from typing import Any

from orchestrator import Tool, tool

MAX_DOCUMENTS = 1_000
MAX_BYTES = 500_000


def spelled(path: Path) -> str:
    """A file name need not be UTF-8, but what a model reads and writes must be."""
    return os.fsencode(path.as_posix()).replace(b"\\", b"\\\\").decode(errors="backslashreplace")


def document_tools(folder: Path) -> list[Tool[..., Any]]:
    """The folder is no parameter of these tools, so neither a model nor a document can change it."""
    root = folder.resolve()
    listed: dict[str, Path] = {}

    def is_document(path: Path) -> bool:
        return path.is_file() and not any(part.startswith(".") for part in path.relative_to(root).parts)

    @tool(read_only=True, evidence=False)
    def list_documents() -> list[str]:
        """Name every file in the folder and below it, apart from hidden ones."""
        if not root.is_dir():
            raise ValueError(f"{folder} is not a folder. Name one that holds text documents.")
        paths = {spelled(path.relative_to(root)): path for path in root.rglob("*") if is_document(path)}
        listed.update(paths)
        names = sorted(paths)
        if not 1 <= len(names) <= MAX_DOCUMENTS:
            raise ValueError(f"{folder} has {len(names):,} documents. Name one with 1 to {MAX_DOCUMENTS:,}.")
        return names

    @tool(read_only=True, source="file:{name}")
    def read_document(name: str) -> str:
        """Return the text of a document."""
        path = listed.get(name, root / name).resolve()
        if not path.is_relative_to(root) or not is_document(path):
            raise ValueError(f"{name} is not a document inside the folder.")
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"{name} is larger than {MAX_BYTES:,} bytes. Split it.")
        not_text = ValueError(f"{name} is not UTF-8 text. Save it as that.")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise not_text from None
        if "\0" in text:
            raise not_text
        return text

    return [list_documents, read_document]
