"""Source templates, such as "file:{path}", which name what a tool read or wrote after its arguments."""

import re
from string import Formatter

MAX_WIDTH = 999
_FIELD = re.compile(r"([^.\[\]]+)(?:\.[^.\[]+|\[[^\]]+\])*")


def template_fields(template: str) -> list[str]:
    """The arguments that it names. Raises ValueError for a template that is unfit, whatever they are."""
    try:
        parts = Formatter().parse(template)
        return [_argument(field, spec or "", how) for _, field, spec, how in parts if field is not None]
    except (ValueError, TypeError) as error:
        raise ValueError(
            f'a source names arguments, as "file:{{path}}" does, unlike {template!r}: {error}'
        ) from None


def _argument(field: str, spec: str, conversion: str | None) -> str:
    named = _FIELD.fullmatch(field)
    if not named or named[1].isdigit():
        raise ValueError(f"{{{field}}} is no argument's name")
    if conversion not in (None, "r", "s", "a"):
        raise ValueError(f"there is no conversion !{conversion}")
    # Otherwise a caller, who may be a model, would choose how much memory the name takes.
    if "{" in spec:
        raise ValueError("a format cannot come from an argument")
    if any(int(width) > MAX_WIDTH for width in re.findall(r"\d+", spec)):
        raise ValueError(f"a width is {MAX_WIDTH} at most")
    return named[1]
