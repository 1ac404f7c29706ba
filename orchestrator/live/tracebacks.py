"""The lines of a traceback that are in the user's own code."""

import linecache
import re
import sysconfig
from pathlib import Path

from orchestrator.name_clash import HOME, NAMES

_FRAME = re.compile(r'^[ |]+File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
_LIBRARIES = [
    *(HOME / package for package in (*NAMES, "orchestrator")),
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
]


def own_places(traceback: str | None) -> list[str]:
    """The innermost few, of the last exception in the chain that has any."""
    for part in reversed((traceback or "").split("Traceback (most recent call last):")):
        if frames := dict.fromkeys(frame for frame in _FRAME.findall(part) if _is_own(frame[0])):
            return [line for frame in list(frames)[-3:] for line in place(*frame)]
    return []


def place(file: str, line: int | str, function: str = "<module>") -> list[str]:
    path, here = Path(file), Path.cwd()
    shown = path.relative_to(here) if path.is_relative_to(here) else path
    heading = f"  at {shown}:{line}" + ("" if function == "<module>" else f" in {function}")
    source = linecache.getline(file, int(line)).strip()[:200]
    return [heading, f"    {source}"] if source else [heading]


def _is_own(file: str) -> bool:
    path = Path(file)
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))
    return not installed and not file.startswith("<")
