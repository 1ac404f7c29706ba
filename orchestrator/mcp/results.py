"""Content blocks as values, and files as content blocks."""

import base64
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from mcp import types

from actors.values.file import File, media_type_of

_Contents = types.TextResourceContents | types.BlobResourceContents
# An object with no other keys than these, and a file's bytes under one of them, is only that file.
_FILE_KEYS = {"type", "data", "blob", "mimeType", "media_type", "name", "uri"}


def value_of(result: types.CallToolResult, schema: Mapping[str, Any], for_a_model: bool) -> Any:
    """Code gets structured content in the shape that the schema promises. A model also gets the text."""
    texts, files = _split(result.content)
    if (structured := result.structured_content) is None:
        return _joined([], texts, (file for _, file in files))
    # The older protocols carry only objects, so servers put any other value under this key.
    keys = list(structured) if isinstance(structured, dict) else None
    value = structured["result"] if keys == list(schema.get("properties") or ()) == ["result"] else structured
    news = [text for text in texts if for_a_model and text.strip() and not _repeats(text, structured, value)]
    placed: set[str] = set()
    value = _with_files(value, dict(files), placed) if files else value
    return _joined([value], news, (file for data, file in files if data not in placed))


def contents_of(result: types.ReadResourceResult) -> Any:
    texts, files = _split(result.contents)
    return _joined([], texts, (file for _, file in files))


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(_split(result.content)[0])


def block_for(file: File) -> types.ContentBlock:
    data = base64.b64encode(file.data).decode()
    if file.media_type.startswith("image/"):
        return types.ImageContent(data=data, mime_type=file.media_type)
    if file.media_type.startswith("audio/"):
        return types.AudioContent(data=data, mime_type=file.media_type)
    uri = f"attachment:///{file.sha256}/{quote(file.name or '', safe='')}"
    resource = types.BlobResourceContents(uri=uri, blob=data, mime_type=file.media_type)
    return types.EmbeddedResource(resource=resource)


def _joined(structured: list[Any], texts: list[str], files: Iterable[File]) -> Any:
    values = [*structured, *(["\n".join(texts)] if texts else []), *files]
    return values[0] if len(values) == 1 else values or ""


def _split(blocks: Iterable[types.ContentBlock | _Contents]) -> tuple[list[str], list[tuple[str, File]]]:
    """The texts, and each file after its base64."""
    texts, files = [], []
    for block in blocks:
        block = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(block, types.TextContent | types.TextResourceContents):
            texts.append(block.text)
        elif isinstance(block, types.ResourceLink):
            texts.append(f"[link to {block.name}: {block.uri}]")
        else:
            if isinstance(block, types.BlobResourceContents):
                data, name = block.blob, unquote(block.uri.rpartition("/")[2])
            else:
                data, name = block.data, ""
            try:
                content = base64.b64decode("".join(data.split()), validate=True)
                files.append((data, File(content, block.mime_type or media_type_of(name), name)))
            except ValueError as error:  # the tool has run, so the rest of its result must not be lost
                texts.append(f"[a file that is left out: {error}]")
    return texts, files


def _repeats(text: str, structured: Any, value: Any) -> bool:
    """Servers also write structured content as text, whole or a member at a time, for older clients."""
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    known = [structured, value, *members]
    with suppress(ValueError, RecursionError):
        return text in known or json.loads(text) in known
    return False


def _with_files(value: Any, files: Mapping[str, File], placed: set[str]) -> Any:
    """Where structured content repeats a file in base64, the `File` takes its place. `placed` notes which."""
    if isinstance(value, list):
        return [_with_files(each, files, placed) for each in value]
    if isinstance(value, dict):
        data = value.get("data", value.get("blob"))
        if value.keys() <= _FILE_KEYS and isinstance(data, str) and (file := files.get(data)):
            placed.add(data)
            with suppress(ValueError, TypeError):
                file = File(file.data, value.get("media_type", file.media_type), value.get("name", file.name))
            return file
        return {key: _with_files(each, files, placed) for key, each in value.items()}
    if isinstance(value, str) and value and value in files:
        placed.add(value)
        return files[value]
    return value
