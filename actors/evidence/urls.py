"""When two URLs are one page."""

import re
from collections.abc import Hashable
from functools import lru_cache
from urllib.parse import parse_qsl, unquote_to_bytes

from actors.values.lazy_regex import lazy_regex

# A label such as "web:" says which tool fetched the page, not which page it is.
_URL = lazy_regex(r"(?:[\w.-]+:)??\s*(https?://.*)", re.IGNORECASE | re.DOTALL)
_WITHOUT_SCHEME = lazy_regex(r"(?:url:|web:|(?=www\.))((?:[\w-]+\.)+[^\W\d]{2,}(?:[:/?#].*)?)", re.IGNORECASE)
_LOGIN = lazy_regex(r"(?<=://)[^/?#\\]*@")
# Only names that never choose the content. `ref` and `source`, for example, often do.
_TRACKING = lazy_regex(
    r"""(?:utm|mtm|hsa)_\w+ | (?:g|d|fb|y|tw|tt)clid | msclkid | gclsrc | [gw]braid | gad_source | srsltid
      | _ga | _gl | mc_[ce]id | _hs(?:enc|mi) | mkt_tok | igshid | li_fat_id | ref_src | pk_campaign""",
    re.VERBOSE | re.IGNORECASE,
)


def without_login(name: str) -> str:
    """A user name and password are no part of a source, and its name is shown to models and people."""
    return _LOGIN.sub("", name) if "@" in name else name


def url_in(name: str) -> str | None:
    """The web address that a source's name consists of, apart from any label before it."""
    if found := _URL.fullmatch(name):
        return found[1]
    return f"https://{found[1]}" if (found := _WITHOUT_SCHEME.fullmatch(name)) else None


@lru_cache(maxsize=1024)
def page_key(url: str) -> Hashable:
    """Equal for all spellings of one page. It is no address, since a server may answer to only one."""
    from ada_url import URL  # most programs never see a URL, and need not wait for this import

    try:
        parsed = URL(url)
    except ValueError:
        return url
    host = parsed.hostname.removesuffix(".").removeprefix("www.")
    path = tuple(map(unquote_to_bytes, parsed.pathname.rstrip("/").split("/")))
    pairs = parse_qsl(parsed.search[1:], keep_blank_values=True, errors="surrogateescape")
    query = tuple(sorted(pair for pair in pairs if not _TRACKING.fullmatch(pair[0])))
    # A fragment is a place within the page, unless it is the route of a single-page application.
    route = parsed.hash.strip("#!/") if parsed.hash.startswith(("#/", "#!")) else ""
    return host, parsed.port, path, query, unquote_to_bytes(route)


class PageNames:
    """Calls each page by the first name under which it was met."""

    def __init__(self) -> None:
        self._names: dict[Hashable, str] = {}

    def add(self, name: str) -> str:
        """The page's name. One that is no URL stays as it is, apart from a login."""
        url = url_in(name := without_login(name))
        return self._names.setdefault(page_key(url), name) if url else name

    def find(self, name: str) -> str | None:
        url = url_in(without_login(name)) if self._names else None
        return self._names.get(page_key(url)) if url else None
