"""Finding a stored value's class again. Nothing is ever imported on a journal's word."""

import sys
from functools import reduce
from typing import Any


class Unreadable(Exception):
    """A stored value does not fit today's code, or was not stored."""


def class_name(cls: type) -> str:
    return f"{cls.__module__.removeprefix('orchestrator._own.')}:{cls.__qualname__}"


class Classes:
    def __init__(self) -> None:
        self._all: dict[str, list[type]] | None = None

    def find(self, name: str) -> Any:
        module, _, qualified = name.partition(":")
        found = reduce(
            lambda at, part: getattr(at, "__dict__", {}).get(part),
            qualified.split("."),
            sys.modules.get(module),
        )
        if isinstance(found, type):
            return found
        # A class may be local to a function, and a script is `__main__` in one process but not the next.
        namesakes = self._by_name().get(qualified, [])
        same = [cls for cls in namesakes if class_name(cls) == name]
        modules = {cls.__module__ for cls in namesakes}
        if same or len(modules) == 1 or (same := [c for c in namesakes if c.__module__ == "__main__"]):
            return (same or namesakes)[-1]
        raise Unreadable(f"the class {qualified} of {module} is not loaded")

    def _by_name(self) -> dict[str, list[type]]:
        if self._all is None:
            self._all, waiting, seen = {}, [object], set[int]()
            for cls in waiting:
                fresh = [sub for sub in type.__subclasses__(cls) if id(sub) not in seen]
                seen.update(map(id, fresh))
                waiting += fresh
                if "_writable" not in vars(cls):
                    self._all.setdefault(cls.__qualname__, []).append(cls)
        return self._all
