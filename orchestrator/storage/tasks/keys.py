"""Names as parts of keys. The encoding is reversible, so two different names never share a key."""

from urllib.parse import quote, unquote

from orchestrator.storage.tasks.records import MAX_ID, Invalid


def key(*parts: str) -> str:
    """Each part becomes ASCII without a colon, a brace or a glob character, and colons join them."""
    return ":".join(quote(part, safe="", errors="surrogatepass") for part in parts)


def parts(compound: str) -> list[str]:
    return [unquote(part, errors="surrogatepass") for part in compound.split(":")]


def name(encoded: str) -> str:
    """The one part of a key that has only one."""
    (part,) = parts(encoded)
    return part


def checked(what: str, text: str, limit: int = MAX_ID) -> str:
    if not 0 < len(text) <= limit:
        raise Invalid(f"{what} must have 1 to {limit:,} characters, but has {len(text):,}.")
    return text
