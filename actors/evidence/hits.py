"""The pages that a structured result speaks of, as the hits of a search do."""

from typing import Any

import msgspec

from actors.values.encoding import to_json

_ADDRESS = "url", "uri", "link", "href"
_CONTENT = "content", "raw_content", "text", "body", "markdown"


class Hit(msgspec.Struct):
    url: str
    text: str
    has_content: bool  # it holds the page, or a good part of it, where others have a title and a snippet


def hits_in(text: str) -> tuple[list[Hit], str]:
    """The items of a list that each have a URL, and the text of all else."""
    try:
        data = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return [], text
    lists = [each for each in (data.values() if isinstance(data, dict) else [data]) if isinstance(each, list)]
    hits: list[Hit] = []
    for items in lists:
        hits += filter(None, found := list(map(_hit, items)))
        items[:] = [item for item, hit in zip(items, found, strict=True) if hit is None]
    return (hits, to_json(data) if data else "") if hits else ([], text)


def _hit(item: Any) -> Hit | None:
    for url in map(item.get, _ADDRESS) if isinstance(item, dict) else ():
        if isinstance(url, str) and url.startswith(("http://", "https://")):
            return Hit(url, to_json(item), any(map(item.get, _CONTENT)))
    return None
