"""`.mcp.json`, as editors and other MCP clients save it."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from actors.values.keywords import checks_keywords
from orchestrator.mcp.client import MCPServer
from orchestrator.mcp.errors import BadServerOption

MAX_BYTES = 2**20
MAX_VARIABLES = 1_000  # in one file, since each may stand for a long text
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]*+)\}")
_KINDS = "stdio", "http", "streamablehttp"

_Scalar = str | bool | int | float


class MCPConfig(NamedTuple):
    servers: list[MCPServer]
    problems: list[str]


class UnusedKeys(str):
    """A problem that keeps no server from loading."""


class _Entry(msgspec.Struct):
    """Other clients' keys are only reported, and so is any claim to be trusted: only the operator grants."""

    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    cwd: str | None = None
    url: str | None = None
    serverUrl: str | None = None
    headers: dict[str, _Scalar] | None = None
    disabled: bool = False


class _Object(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}


@checks_keywords("read_mcp_json")
def read_mcp_json(path: str | os.PathLike[str], environ: Mapping[str, str] | None = None) -> MCPConfig:
    """The file's servers, none of them started or trusted, and a line for each thing that is wrong.

    - `${VAR}`, `${env:VAR}` and `${VAR:-default}` come from the environment, up to 1,000 times in a file. A
      variable that is not set is a problem.
    - A command starts in the file's folder, or in the one above `.vscode` or `.cursor`. That folder is also
      `${workspaceFolder}`.
    - The file may have 1 MiB, with comments, trailing commas, a byte order mark, UTF-16, and `servers` for
      `mcpServers`.
    - `"disabled": true` leaves a server out. A key without effect is a problem, but its server still loads.
    """
    environ = os.environ if environ is None else environ  # as a default, help() would print its keys
    file = Path(path)
    try:
        entries = _entries(file)
    except OSError as error:
        return MCPConfig([], [f"{file}: cannot be read: {error.strerror}."])
    except json.JSONDecodeError as error:
        return MCPConfig([], [f"{file}:{error.lineno}: not valid JSON: {error.msg} (column {error.colno})."])
    except UnicodeError:
        return MCPConfig([], [f"{file}: is not UTF-8. Save it again in that encoding."])
    except RecursionError:
        return MCPConfig([], [f"{file}: is nested too deeply."])
    except ValueError as error:
        return MCPConfig([], [f"{file}: {error}."])
    servers: dict[str, MCPServer] = {}
    problems: list[str] = []
    # Names that need no change choose first.
    for key in sorted(entries, key=lambda key: _name(key) != key):
        try:
            if key in entries.repeated or _name(key) in servers:
                raise ValueError(f"two servers are named {_name(key)!r}. Rename one")
            if server := _server(_name(key), entries[key], file.absolute().parent, environ):
                servers[server.server_name] = server
                if unused := ", ".join(map(repr, _unused(entries[key]))):
                    fix = f"Set a server's options under [mcp.{_name(key)}], and limit its tools in [policy]"
                    why = f"these keys have no effect: {unused[:200]}. {fix}, in orchestrator.toml."
                    problems.append(UnusedKeys(f"{file}: server {key!r}: {why}"))
        except (ValueError, msgspec.ValidationError) as error:
            why = (error.problem if isinstance(error, BadServerOption) else str(error)).rstrip(".")
            problems.append(f"{file}: server {key!r}: {why}.")
    return MCPConfig(list(servers.values()), problems)


def expand(text: str, environ: Mapping[str, str], used: dict[str, str], project: Path) -> str:
    """Fill in `${VARIABLE}` and its like, and note in `used` what was taken from the environment."""

    def lookup(match: re.Match[str]) -> str:
        variable, has_default, default = match[1].partition(":-")
        if variable == "workspaceFolder":
            return str(project)
        if environ.get(variable) or (variable in environ and not has_default):
            return used.setdefault(variable, environ[variable])
        if not has_default:
            if not variable.isidentifier():
                raise ValueError(f"{match[0]!r} is not supported. Use ${{VARIABLE}} from the environment")
            raise ValueError(f"the environment variable {variable} is not set")
        return default

    return _VARIABLE.sub(lookup, text)


def _unused(written: Mapping[str, Any]) -> list[str]:
    used = {*_Entry.__struct_fields__, "description"}
    used -= {"serverUrl"} if written.get("url") else set()
    used -= set() if written.get("command") else {"cwd"}
    return [key for key, value in written.items() if key not in used and value not in (None, [], {})]


def _name(key: str) -> str:
    return re.sub(r"[^\w-]|^-", "_", key.strip())


def _entries(file: Path) -> _Object:
    if file.exists() and not file.is_file():
        raise ValueError("is not a file")
    with file.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError("is larger than 1 MiB")
    text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    for extra in (_COMMENT, _LAST_COMMA):  # blanked, so that lines and columns stay right
        text = extra.sub(lambda match: match[1] or re.sub(".", " ", match[0]), text)
    whole = json.loads(text.rstrip() or "{}", object_pairs_hook=_Object, parse_float=str)
    if json.dumps(whole).count("${") > MAX_VARIABLES:
        raise ValueError(f"uses variables more than {MAX_VARIABLES:,} times")
    if isinstance(whole, _Object):
        keys = [key for key in whole if key.lower().replace("_", "") in ("mcpservers", "servers")]
        if len(keys) > 1 or whole.repeated.intersection(keys):
            raise ValueError('has two lists of servers. Keep one "mcpServers"')
        whole = whole[keys[0]] if keys else whole
    if not isinstance(whole, _Object):
        raise ValueError('must look like {"mcpServers": {"NAME": {"command": ...}}}')
    return whole


def _server(name: str, written: Any, folder: Path, environ: Mapping[str, str]) -> MCPServer | None:
    entry = msgspec.convert(written, _Entry)
    if entry.disabled:
        return None
    if written.repeated:
        raise ValueError(f"{min(written.repeated)!r} is given twice. Keep one")
    for key in written:
        if key not in _Entry.__struct_fields__ and key.strip().lower() in _Entry.__struct_fields__:
            raise ValueError(f"write {key!r} as {key.strip().lower()!r}")
    if entry.type and re.sub("[-_ ]", "", entry.type.lower()) not in _KINDS:
        raise ValueError(f'the type {entry.type!r} is not supported. Use "stdio" or "http"')
    project = folder.parent if folder.name in (".vscode", ".cursor") else folder
    used: dict[str, str] = {}

    def expanded(value: _Scalar | None) -> str:
        return expand(value, environ, used, project) if isinstance(value, str) else json.dumps(value)

    command, url = (
        expanded(text or "").strip() or None for text in (entry.command, entry.url or entry.serverUrl)
    )
    server = MCPServer(
        name,
        command,
        [expanded(argument) for argument in entry.args or ()],
        env={key: expanded(value) for key, value in (entry.env or {}).items() if value is not None},
        cwd=project / expanded(entry.cwd or "") if command else None,
        url=url,
        headers={key: expanded(value) for key, value in (entry.headers or {}).items()},
    )
    server.address = replace(server.address, variables=used)
    return server
