"""What an MCP tool reads or writes, as far as its arguments tell, when `sources` does not say.

- A web address names that page.
- A path or `file://` URI names that file, if the server runs on this machine. A stdio server's relative
  path is looked for in the folders among its `args`, then in its `cwd`.
- A path beside `owner`, `repo`, `bucket` or the like is `NAME:OWNER/REPO/PATH`, on any branch.
- Any other path is `NAME:PATH`, and any other URI is `NAME.read_resource:URI`.

A call writes to its source if it is also handed content, unless its hint or its name says that it only
reads.
"""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from mcp import types

from actors.evidence.source_names import path_in
from actors.evidence.urls import url_in
from orchestrator.mcp.settings import ServerOptions
from orchestrator.urls import is_loopback

_LOCATORS = ("url", "uri", "path", "file_path", "filePath")
# Beside one of these, a path lies within something other than this machine's file system.
_CONTAINER = re.compile(
    r"(?:owner|org|repo|repository|project|bucket|container|host|namespace|workspace|vault|drive|site|wiki)"
    r"(?:_?(?:id|name|path|slug|url))?",
    re.IGNORECASE,
)
_VERSIONS = {"ref", "branch", "sha", "commit", "revision"}
_OPTIONS = {"encoding", "format", "formats", "headers", "language", "method", "selector"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READING = {"get", "read", "fetch", "list", "search", "find", "view", "scrape", "crawl", "extract", "browse"}
_WRITING = {"write", "edit", "replace", "set", "put", "post", "save", "create", "update", "append", "move"}


def only_reads(listed: types.Tool) -> bool:
    """For evidence alone, so the server need not be trusted: a liar could as well invent its results."""
    if listed.annotations and listed.annotations.read_only_hint is not None:
        return listed.annotations.read_only_hint
    words = {word.lower() for word in _WORD.findall(listed.name)}
    return bool(words & _READING) and not words & _WRITING


class DefaultSource:
    def __init__(self, listed: types.Tool, server: ServerOptions) -> None:
        properties = listed.input_schema.get("properties")
        self._properties: dict[str, Any] = properties if isinstance(properties, dict) else {}
        self._server, self._only_reads = server, only_reads(listed)
        self.locators = [name for name in _LOCATORS if name in self._properties]
        self.containers = sorted(filter(_CONTAINER.fullmatch, self._properties), key=str.lower)

    def name(self, arguments: Mapping[str, Any]) -> str | None:
        for locator in self.locators:
            if isinstance(value := arguments.get(locator), str) and value:
                return self._name(locator, value, arguments)
        return None

    def several(self, arguments: Mapping[str, Any]) -> list[str]:
        """The sources in a list such as `paths`."""
        lists = ((each, arguments.get(f"{each}s")) for each in _LOCATORS)
        found = (
            (locator, value) for locator, values in lists if isinstance(values, list) for value in values
        )
        return [self._name(locator, value, arguments) for locator, value in found if isinstance(value, str)]

    def writes(self, arguments: Mapping[str, Any]) -> bool:
        """It must be handed something to write. Numbers, flags and fixed choices are only options."""
        options = {*self.locators, *self.containers, *_VERSIONS, *_OPTIONS}
        return not self._only_reads and any(
            value and isinstance(value, str | list | dict) and not self._is_choice(name)
            for name, value in arguments.items()
            if name not in options
        )

    def _is_choice(self, name: str) -> bool:
        return isinstance(schema := self._properties.get(name), dict) and "enum" in schema

    def _name(self, locator: str, value: str, arguments: Mapping[str, Any]) -> str:
        if url_in(value) or (locator == "url" and url_in(value := f"web:{value}")):
            return value
        value = value.removeprefix("web:") if locator == "url" else value
        within = [str(arguments[name]) for name in self.containers if arguments.get(name) is not None]
        is_path = locator not in ("url", "uri") and "://" not in value
        is_plain = not within and not _VERSIONS & self._properties.keys()
        if is_plain and (file := local_file(value if is_path else path_in(value), self._server)):
            return f"file:{file}"
        if locator == "uri" and not within:
            return f"{self._server.prefix}read_resource:{value}"
        value = posixpath.normpath(f"/{value}").lstrip("/") if is_path else value
        return f"{self._server.server_name}:{'/'.join([*within, value])}"


def runs_here(server: ServerOptions) -> bool:
    return server.address.url is None or is_loopback(urlsplit(server.address.url).hostname)


def local_file(path: str | None, server: ServerOptions) -> str | None:
    """The file on this machine that a server means by a path, or None if it seems to mean none."""
    address = server.address
    if not path or not runs_here(server):
        return None
    path = os.path.expanduser(path)
    if not address.command:  # its working folder is unknown
        return path if os.path.isabs(path) and os.path.isfile(path) else None
    # A server for files takes its folders as arguments, and opens a relative path from those.
    start = os.path.abspath(address.cwd or ".")
    arguments = (os.path.join(start, os.path.expanduser(each)) for each in address.args if each)
    folders = list(filter(os.path.isdir, arguments))
    if any(map(PurePath(path).is_relative_to, folders)):
        return path
    return next(filter(os.path.isfile, (os.path.join(folder, path) for folder in (*folders, start))), None)
