"""What a docstring says of parameters, in Google's, NumPy's or Sphinx's style."""

import re
from functools import lru_cache

_SECTION = re.compile(r"^\s*(?:(?:Args|Arguments|Params|Parameters):?\s*$|:param )", re.MULTILINE)


def parameters_in(docstring: str) -> dict[str, str]:
    """The description of each parameter that has one."""
    if not _SECTION.search(docstring):
        return {}
    from docstring_parser import parse  # most programs never need it, and start sooner without

    return {
        name.strip(): " ".join(each.description.split())
        for each in parse(docstring).params
        if each.description
        for name in each.arg_name.split(",")
    }


@lru_cache(4096)
def without_parameters(docstring: str, described: tuple[str, ...]) -> str:
    """The docstring without `Args:`, for a model that reads of these parameters in the schema.

    It stays whole if the section says anything more.
    """
    text = re.sub(
        r"^(?:Args|Arguments|Params|Parameters):\n(?:\n*[ \t]+.*\n?)+\n*", "", docstring, flags=re.M
    )
    return text.strip() if parameters_in(docstring).keys() == set(described) else docstring
