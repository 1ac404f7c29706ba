"""Changing a piece of the runtime's source in this process only."""

import inspect
import re
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType

import orchestrator  # noqa: F401
import supervisors.replay.recovery  # so that the journal's modules are loaded too
import supervisors.telemetry.spans  # noqa: F401


class DoesNotApply(Exception):
    pass


@cache
def _sources():
    wanted = ("actors.", "supervisors.")
    modules = (module for name, module in sys.modules.items() if name.startswith(wanted))
    return {module: Path(module.__file__).read_text() for module in modules}


def _functions(code):
    """The code of a module's functions and methods."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and inner.co_name != "__annotate__":  # 3.14 makes one for each def
            yield from [inner] if inner.co_flags & inspect.CO_OPTIMIZED else _functions(inner)


@contextmanager
def mutated(old, new):
    """`old` must stand once in the runtime, in a function. Its file, lines and indentation do not matter."""
    pattern = re.compile(r"\s+".join(map(re.escape, old.split())))
    found = [(module, match) for module, text in _sources().items() for match in pattern.finditer(text)]
    if len(found) != 1:
        raise DoesNotApply(f"{old!r} stands {len(found)} times in the runtime. Bring breaks.py up to date.")
    [(module, match)] = found
    text, line = match.string, match.string.count("\n", 0, match.start()) + 1
    changed = compile(text[: match.start()] + new + text[match.end() :], module.__file__, "exec")
    earlier = (
        code for code in _functions(changed) if code.co_firstlineno <= line and "<" not in code.co_name
    )
    code = max(earlier, key=lambda code: code.co_firstlineno)
    function = module
    for name in code.co_qualname.split("."):
        function = vars(function)[name]
    function = inspect.unwrap(getattr(function, "fget", None) or getattr(function, "func", function))
    original, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = original
