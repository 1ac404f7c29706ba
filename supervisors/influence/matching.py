"""Whether a value stands whole in a text, and not as a part of a longer address, path or number."""

import html
import re
from collections.abc import Sequence

from actors.evidence.keywords import UNSPACED
from actors.values.file import media_type_of
from actors.values.lazy_regex import lazy_regex
from supervisors.influence.values import Scalar

_LETTER = rf"[^\W{UNSPACED}]"
# Between letters, these marks join them into one name: jim.bob@mail.example, old/notes.txt, a.example/?q=1.
_BEFORE = lazy_regex(rf"(?:{_LETTER}[-.@/\\+%~?&#]*|{_LETTER}['\u2019]|\d[:,]|[/\\~])\Z")
_AFTER = lazy_regex(rf"[-.@/\\+%~?&#=]*{_LETTER}|[./\\]+[*{{\[]|/\?")
_WITHIN_NUMBER = lazy_regex(r":\d|,\d{3}(?!\d)")
_SHORTEST_PIECED, _LONGEST_PIECED = 5, 300  # a shorter value is made up by chance, and a longer is no address
_SCHEME = lazy_regex(r"https?://", re.IGNORECASE)


def folded(text: str) -> bytes:
    """Only the letters of ASCII lose their case, since other scripts have letters that look like them."""
    return text.encode(errors="surrogatepass").lower()


class Needle:
    """A value, in each of the ways in which it may be written."""

    def __init__(self, value: Scalar) -> None:
        self.text = text = str(value)
        self._forms = [text]
        self._is_url = bool(_SCHEME.match(text))
        if self._is_url:
            bare = _SCHEME.sub("", text, count=1).removesuffix("/")
            self._forms += [text.removesuffix("/"), html.escape(text)]
            # People leave out the scheme, but "report.zip" is a file, though it could be a host.
            if "/" in bare or bare.startswith("www.") or media_type_of(bare) == media_type_of(""):
                self._forms.append(bare)
        elif not isinstance(value, str) and abs(value) < 1e15:
            self._forms += [
                form
                for form in (f"{value:{comma}.{n}f}" for comma in ("", ",") for n in range(3))
                if float(form.replace(",", "")) == value
            ]
        self._folded = list(map(folded, self._forms))

    def may_be_in(self, folded_text: bytes) -> bool:
        """A quick look, which rules out most texts."""
        return any(form in folded_text for form in self._folded)

    def stands_in(self, text: str) -> bool:
        # The case of a URL's path matters, as in a short link.
        flags = re.ASCII | (0 if self._is_url else re.IGNORECASE)
        found = (match for form in self._forms for match in re.finditer(re.escape(form), text, flags))
        return any(_is_whole(text, *match.span(), self._is_url) for match in found)

    def is_pieced_from(self, lines: Sequence[str]) -> bool:
        """Whether the end of one line, any whole ones and the start of another make it up, as appends do."""
        text = self.text.lower()
        if not _SHORTEST_PIECED <= len(text) <= _LONGEST_PIECED:
            return False
        pieces = {line.lower() for line in lines}
        starts = [text[:end] for end in range(1, len(text))]
        ends = [len(start) for start in starts if any(piece.endswith(start) for piece in pieces)]
        for end in ends:
            rest = text[end:]
            if any(piece.startswith(rest) for piece in pieces):
                return True
            ends += [n for n in range(end + 1, len(text)) if n not in ends and text[end:n] in pieces]
        return False


def _is_whole(text: str, start: int, end: int, is_url: bool) -> bool:
    before = _SCHEME.sub(" ", text[max(start - 12, 0) : start])
    if _BEFORE.search(before) or _AFTER.match(text, end):
        return False
    return not ((is_url or text[end - 1].isdigit()) and _WITHIN_NUMBER.match(text, end))
