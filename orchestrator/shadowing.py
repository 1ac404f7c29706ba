"""Says what happened when a user's own `actors` or `supervisors` module hides ours."""

import sys
from importlib.util import find_spec
from pathlib import Path


def require_own_packages() -> None:
    home = Path(__file__).parent.parent
    for name in ("actors", "supervisors"):
        if name in sys.modules:
            found = getattr(sys.modules[name], "__file__", None)
        else:
            found = getattr(find_spec(name), "origin", None)
        if found and Path(found).resolve() != (home / name / "__init__.py").resolve():
            raise ImportError(
                f"{found} hides skill-orchestrator's own package {name!r}. Rename it, for example to "
                f"my_{name}, or start your program with `orchestrator run`, which keeps the two apart.",
                name=name,
            )
