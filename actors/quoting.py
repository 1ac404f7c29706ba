"""Finding a judge's quotation in the facts that it received."""

import re
import unicodedata
from collections.abc import Mapping

from actors.claims import Claim, Verdict
from actors.exposure import source_name
from actors.values import BadValue

# Scripts that are written without spaces between words: Thai, Japanese and Chinese.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_LETTER = rf"[^\W_{_UNSPACED}]"
_ALIKE = str.maketrans(
    dict.fromkeys("'\"`\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u2032\xab\xbb\u2039\u203a", "")
    | dict.fromkeys("\u300c\u300d\u300e\u300f*\\\xad\u200b\ufeff", "")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | {"\u3002": ".", "\u3001": ","}
)
_LOOSE_SPACE = re.compile(rf"(?<!{_LETTER}) | (?!{_LETTER})")
_JOINED = re.compile(rf"{_LETTER}{_LETTER}|\d[.,:]\d")


def comparable(text: str) -> str:
    """Without what models change as they copy: case, spacing, quote marks, emphasis and JSON escapes."""
    text = re.sub(r"\\[nrt]", " ", unicodedata.normalize("NFKC", text)).casefold().translate(_ALIKE)
    text = re.sub(r"(?<=\d)([.,:])\s+(?=\d)", "\\1\0", text)  # "3, 4" is not the number 3,4
    return _LOOSE_SPACE.sub("", " ".join(text.split()))


def _stands_in(quote: str, text: str) -> bool:
    """As whole words and numbers: "safe" is not in "unsafe", nor "200" in "1,200"."""

    def splits(at: int) -> bool:
        found = (_JOINED.match(text, start) for start in range(max(at - 2, 0), at))
        return any(match is not None and match.end() > at for match in found)

    start = text.find(quote)
    while start >= 0 and (splits(start) or splits(start + len(quote))):
        start = text.find(quote, start + 1)
    return start >= 0


def quoted_facts(verdict: Verdict, facts: Mapping[Claim, str]) -> list[Claim]:
    """The facts in which the quotation stands. `BadValue` says, in words for the model, why none does."""
    if not facts:
        raise BadValue("you have received no FACT to quote. Read a source, or answer unknown")
    if verdict.source:
        sources = sorted({fact.source or "" for fact in facts})
        named = source_name(verdict.source)
        # Models drop the "file:" of a name, and that misleads nobody.
        cited = [source for source in sources if named in (source, source.partition(":")[2])]
        if not cited:
            raise BadValue(f"you have no FACT from that source. Your sources are {sources[:20]}")
        facts = {fact: text for fact, text in facts.items() if fact.source in cited}
    quote = comparable(verdict.quote).strip(".,;:!? ")
    if not any(character.isalnum() for character in quote):
        raise BadValue("a stance for or against needs a quotation")
    found = [fact for fact, text in facts.items() if _stands_in(quote, comparable(text))]
    if not found:
        where = "that source" if verdict.source else "any FACT that you received"
        raise BadValue(f"the quotation is not in {where}. Copy one passage word for word, or answer unknown")
    if genuine := [fact for fact in found if not _stands_in(quote, comparable(fact.asked))]:
        return genuine
    raise BadValue("the quotation only repeats the tool's own arguments. Quote what the source says")
