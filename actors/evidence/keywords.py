"""The words of a text, in a form that is good for searching."""

import re

_STEM = 6
# Scripts without spaces are matched a character at a time. Compiling this would slow every import.
UNSPACED = r"\u0e00-\u0e7f\u3040-\u9fff"
_WORD = rf"\d+(?:[.:,]\d+)+|[{UNSPACED}]|[^\W_{UNSPACED}]+"


def stems(text: str) -> list[str]:
    """Cut short, so that "invoices" finds "invoice" and "translating" finds "translate"."""
    words = re.findall(_WORD, re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return [re.sub(r"(?<=...)(?:ing|e[ds]?|s)$", "", w)[:_STEM] if w.isalpha() else w for w in words]
