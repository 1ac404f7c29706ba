"""What the installed pydantic-ai knows, read from its files.

Importing a provider's module takes seconds, and fails without that provider's SDK.
"""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_SETTINGS_CLASS = re.compile(r"^class \w+ModelSettings\(.*\n(?:(?: .*)?\n)*", re.MULTILINE)
_FIELD = re.compile(r"^    ([a-z]+_\w+): ", re.MULTILINE)


def _files(pattern: str) -> list[Path]:
    package = find_spec("pydantic_ai")
    return list(Path(package.origin).parent.glob(pattern)) if package and package.origin else []


def family(prefix: str) -> str:
    """The provider's own name: "azure" for the prefix "azure-responses"."""
    return re.split(r"[-_/]", prefix)[0]


@cache
def provider_families() -> frozenset[str]:
    """Empty if pydantic-ai is not installed."""
    return frozenset(family(file.stem) for file in _files("providers/[a-z]*.py"))


@cache
def provider_setting_names() -> frozenset[str]:
    """The settings that belong to one provider, such as `anthropic_cache`."""
    sources = (file.read_text(encoding="utf-8") for file in _files("models/**/*.py"))
    classes = (body for source in sources for body in _SETTINGS_CLASS.findall(source))
    return frozenset(name for body in classes for name in _FIELD.findall(body))
