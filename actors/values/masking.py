"""Hiding credentials from people, logs and traces. Models and the store get the original."""

import json
import re
from itertools import pairwise
from typing import Any

from actors.values.blocks import within_blocks
from actors.values.lazy_regex import lazy_regex

MASK = "***"

# The last word of a name says what it holds: `client_secret` is one, `secret_santa` and `max_tokens` are not.
_SECRET_NAME = lazy_regex(
    r"""(?:pass(?:word|wd|phrase)s? | (?:^|_)secrets? | (?:client|app|api)secret | (?<!page_)(?<!page)token
      | (?:^|_)(?:credentials?|authorization|cookies?)
      | (?:^|_)secret_key_base | _pwd | (?:db|smtp|mail|user|admin)_pass | (?:access|api|auth)_tokens
      | (?:api|access|private|secret|signing|encryption|master|account|subscription)_?keys?
    )(?:_?(?:\d|hash|value|string|header|b64|base64|json|pem|confirm|confirmation|prod|dev|test))*$""",
    re.VERBOSE,
)
_NAME = lazy_regex(r"[\w .:-]{1,100}")
_WORD_BREAK = lazy_regex(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[ .:-]+")
_MAY_NAME_A_SECRET = lazy_regex(r"pass|pwd|secret|token|credential|authorization|cookie|key")

_BARE = r"""[^\s"'`\\$&;|<>(){}\[\],]+"""
_ASSIGNMENT = lazy_regex(
    r"""(?<![\w.-]) (?: (?P<flag>--[\w-]{1,100})[ ]+(?!-)
                     | (?P<name>[\w.-]{1,100}) (?P<closed>\\*["'])? [ \t]* (?P<sign>:|=(?!=)) [ \t]* )""",
    re.VERBOSE,
)
# A quotation that is never closed was cut off, and runs to the end of its line.
_QUOTED = lazy_regex(r"""(\\*["'])((?:(?!\1)(?:\\.|[^\n]))*+)""")
_UNQUOTED = lazy_regex(rf"()((?:(?:Bearer|Basic|Token) +)?{_BARE})(?<!\*\*\*)")
_HEADER_VALUE = lazy_regex(r"""()([^\n\r"'`\\$&|<>(){}\[\]]+)""")
# A name and its value apart: an XML element, and an entry of `env` in YAML.
_LABELLED = [
    (clue, lazy_regex(pattern))
    for clue, pattern in (
        ("</", r"<(?:\w{1,20}:)?(?P<name>[\w.-]{1,100})>(?P<value>[^\s<>`$;&|]+)</"),
        ("value:", r"""\bname: ["']?(?P<name>[\w.-]{1,100})["']?\s+value: ["']?(?P<value>[^\s"'`$\\;&|]+)"""),
    )
]
_NO_SECRET = {"", "null", "none", "true", "false", "str", "bearer", "basic"}

# Credentials that are known by their form. Each has a text that is quick to look for, and group 1 is hidden.
_FORMS = [
    (clue, lazy_regex(pattern))
    for clue, pattern in (
        ("bearer ", r"(?i)\bbearer +((?=[a-z]*[\d_.~+/=-]\w|[a-z]{20})[\w.~+/=-]{6,})"),
        ("://", r"""://[^\s/:@"']*:(?!\$)([^\s/"'`]+)@"""),
        ("://", r"https?://([\w-]{20,})@"),  # a token as the user name, as in git remotes
        ("pwd=", rf"(?i);[ ]?pwd=(?!/)({_BARE})"),  # in a connection string; PWD alone is a folder
        ("mysql", rf"""\bmysql\w* [^\n;&|]{{0,500}}?(?<= )-p["']?({_BARE})"""),
        ("=", rf"(?i)[?&](?:key|sig|signature|x-amz-signature|x-goog-signature)=((?=[\w%-]{{16}}){_BARE})"),
        ("curl ", rf"""\bcurl [^\n]{{0,500}}?(?<= )(?:-u|--user)[ =]*["']?[^\s:]+:({_BARE})"""),
        ("private key-", r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?:[\w\s+/=:,]|\\+n\d*\||\\+[nr]|-(?!-))+)"),
        ("sk-", r"(?<![\w-])(sk-(?=[\w-]{0,200}[A-Za-z\d]{20})[\w-]{20,})"),
        ("_", r"\b((?:gh[pousr]|github_pat|[sr]k_live|[sr]k_test|hf|npm)_(?=[A-Z_a-z]*\d)\w{24,})"),
        ("xox", r"\b(xox[abeprs]-[\w-]{10,})"),
        ("aiza", r"\b(AIza[\w-]{35})"),
        ("eyj", r"(?<![\w-])(eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*)"),
    )
]

# Where JSON may begin within text: an object, an array, or a string that has escapes in it.
_JSON_START = lazy_regex(r"""\{\s*"|\[\s*["{\[]|(?<![\w\\"])"[^"\\\n]*+\\""")
_MAX_FALSE_STARTS = 100  # each costs a pass over the text
_decode = json.JSONDecoder().raw_decode


def masked(plain: Any) -> Any:
    """Text or JSON data, with `***` in place of what is known as a credential by its name or its form."""
    match plain:
        case str():
            # A margin would hide a secret that spans lines, such as a private key in a file.
            return _masked_text(within_blocks(_masked_text, plain) if "|" in plain else plain)
        case {"name": str(name), "value": value} if is_secret(name, value):
            return masked(plain | {"value": None}) | {"value": MASK}
        case dict():
            return {name: MASK if is_secret(name, item) else masked(item) for name, item in plain.items()}
        case [_, *_] if all(isinstance(item, list | tuple) and len(item) == 2 for item in plain):  # headers
            return [[masked(name), MASK if is_secret(name, item) else masked(item)] for name, item in plain]
        case list() | tuple():  # perhaps the words of a command
            return [
                MASK if is_secret(before, item) and str(before).startswith("--") else masked(item)
                for before, item in pairwise([None, *plain])
            ]
    return plain


def is_secret(name: object, value: object) -> bool:
    """Whether the name says that this value is a credential."""
    if value is None or isinstance(value, bool) or not isinstance(name, str):
        return False
    if not (_MAY_NAME_A_SECRET.search(name.lower()) and _NAME.fullmatch(name)):
        return False
    return _SECRET_NAME.search(_WORD_BREAK.sub("_", name).lower()) is not None


def _masked_text(text: str) -> str:
    lower = text.lower()
    has_names = _MAY_NAME_A_SECRET.search(lower) is not None
    if has_names or "\\" in text:
        text = _masked_json(text)
    for clue, form in _FORMS:
        if clue in lower:
            text = form.sub(_without_group, text)
    if not has_names:
        return text
    for clue, form in _LABELLED:
        if clue in text:
            text = form.sub(_without_secret_value, text)
    return _masked_assignments(text)


def _without_secret_value(found: re.Match[str]) -> str:
    return _without_group(found, "value") if is_secret(found["name"], "") else found[0]


def _without_group(found: re.Match[str], group: int | str = 1) -> str:
    start, end = found.span(group)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def _masked_json(text: str) -> str:
    """JSON within text is masked as the data that it stands for. What holds no secret keeps its spelling."""
    pieces: list[str] = []
    copied_to = at = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (found := _JSON_START.search(text, at)):
        start = found.start()
        try:
            plain, at = _decode(text, start)
            if (hidden := masked(plain)) != plain:
                indent = 2 if "\n" in text[start:at] else None
                pieces += text[copied_to:start], json.dumps(hidden, ensure_ascii=False, indent=indent)
                copied_to = at
        except (ValueError, RecursionError):
            at, false_starts = start + 1, false_starts + 1
    return "".join([*pieces, text[copied_to:]])


def _masked_assignments(text: str) -> str:
    """`NAME=value`, `name: value` and `--name value`, as in commands, headers, settings and broken JSON."""
    pieces: list[str] = []
    copied_to = 0
    for found in _ASSIGNMENT.finditer(text):
        if found.start() >= copied_to and (span := _secret_after(found)):
            pieces += text[copied_to : span[0]], MASK
            copied_to = span[1]
    return "".join([*pieces, text[copied_to:]])


def _secret_after(found: re.Match[str]) -> tuple[int, int] | None:
    text, name = found.string, found["flag"] or found["name"]
    if not is_secret(name, ""):
        return None
    if found["closed"] and text.startswith(("{", "["), found.end()):
        return found.end(), len(text)  # JSON that could not be read, so the value's end is unknown
    value = _QUOTED.match(text, found.end())
    if value is None:
        is_label = found["sign"] == ":" and not found["closed"]
        is_header = is_label and name.lower().endswith(("authorization", "cookie"))
        before = text[max(found.start() - 2, 0) : found.start()]
        if is_label and name.lower() in ("token", "secret") and re.fullmatch(r"\w ", before):
            return None  # a sentence, such as "Unexpected token: comma"
        value = (_HEADER_VALUE if is_header else _UNQUOTED).match(text, found.end())
        if value is None or text.startswith(("(", "["), value.end()):
            return None  # code that gets the secret from elsewhere
    # Whoever approves a command must see all that it would run.
    if value[2].strip().lower() in _NO_SECRET or re.search(r"^\$[{A-Z]|\$\(|`", value[2]):
        return None
    return value.span(2)
