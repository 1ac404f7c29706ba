"""Regular expressions that cost `import orchestrator` nothing. Most programs use few of them."""

import re
from typing import Any, AnyStr, cast


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, put off until one of the pattern's methods is first used."""
    return cast(re.Pattern[AnyStr], _Uncompiled(pattern, flags))


class _Uncompiled:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self._pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        member = getattr(re.compile(self._pattern, self._flags), name)
        setattr(self, name, member)  # so that later uses find it at full speed
        return member
