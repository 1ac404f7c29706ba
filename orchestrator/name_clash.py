"""A user's own `actors` or `supervisors` module has the name of one of our packages.

The command gives those names up and loads ours under others. A program that imports us is told of a clash.
"""

import builtins
import sys
import warnings
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

NAMES = ("actors", "supervisors")
HOME = Path(__file__).parent.parent
_ASIDE = "orchestrator._own"
_FIX = "Rename it, for example to my_{}, or use `orchestrator run`, which keeps the two apart."


def require_own_packages() -> None:
    # The command's script imports this package first, so none of its own code could ask in time.
    if Path(sys.argv[0] if sys.argv else "").resolve().name in ("orchestrator", "orchestrator.exe"):
        _step_aside()
    else:
        for name in NAMES:
            _report_clash(name)


def _report_clash(name: str) -> None:
    if name in sys.modules:
        found = getattr(sys.modules[name], "__file__", None)
    else:
        found = getattr(find_spec(name), "origin", None)
    if found and Path(found).resolve() != (HOME / name / "__init__.py").resolve():
        raise ImportError(
            f"{found} hides skill-orchestrator's own package {name!r}. {_FIX.format(name)}", name=name
        )
    # A folder without __init__.py loses to a package anywhere on the path.
    beside = Path(sys.path[0] if sys.path else "").resolve() / name
    if beside != (HOME / name).resolve() and any(beside.glob("*.py")):
        warnings.warn(
            f"skill-orchestrator's own package {name!r} hides {beside}. {_FIX.format(name)}",
            RuntimeWarning,
            stacklevel=1,
        )


def _step_aside() -> None:
    """From now on, `from actors.x import y` in our own modules, and only there, finds our package."""
    spec = ModuleSpec(_ASIDE, None, is_package=True)
    spec.submodule_search_locations = [str(HOME)]
    sys.modules[_ASIDE] = module_from_spec(spec)
    usual = builtins.__import__

    def redirected(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        contested = fromlist and not level and name.partition(".")[0] in NAMES
        if contested and globals and str(globals.get("__name__")).partition(".")[0] == "orchestrator":
            name = f"{_ASIDE}.{name}"
        return usual(name, globals, locals, fromlist, level)

    builtins.__import__ = redirected
    sys.meta_path.insert(0, _TheirsFirst)


class _TheirsFirst:
    """Looks past our packages, so that the user's wins wherever it is on the path."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in NAMES:
            return None
        theirs = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry) != HOME])
        if theirs is None:
            # A second copy of ours would define classes that the running one does not know.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return theirs
