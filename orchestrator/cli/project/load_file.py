"""Imports a user's file as `python FILE.py` would, apart from its `__main__` block."""

import sys
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from actors.calls.call import Call
from actors.values.options import suggestion
from orchestrator.app.engine import refusing_runs
from orchestrator.cli.errors import Problem, WrongUsage, described

GUARD = 'Put that code under: if __name__ == "__main__":'


def split_target(target: str) -> tuple[Path, str | None]:
    """FILE or FILE:SKILL. Both may hold colons, so the files that exist decide."""
    cuts = [len(target), *(at for at in reversed(range(len(target))) if target[at] == ":")]
    try:
        whole = Path(target)
        if (whole if whole.suffix.lower() == ".md" else whole / "SKILL.md").is_file():
            raise WrongUsage(
                f"{target!r} is not a Python file. A SKILL.md skill goes by its name: orchestrator run NAME\n"
                "`orchestrator check` lists the names, and --skills DIR adds a folder of skills."
            )
        for cut in cuts:
            if Path(target[:cut]).is_file():
                return Path(target[:cut]), target[cut + 1 :] or None
        for cut in cuts:
            if (path := Path(target[:cut])).suffix.lower() == ".py":
                near = suggestion(str(path), map(str, path.parent.glob("*.py")))
                raise WrongUsage(f"There is no file {str(path)!r}.{near}")
        stem, colon, skill = target.partition(":")
        if Path(f"{stem}.py").is_file():
            raise WrongUsage(f"Name the file in full: {stem}.py{colon}{skill}")
        if Path(stem).is_dir() or "/" in stem or colon:
            raise WrongUsage(f"{stem!r} is not a file. Name a Python file and a skill in it: FILE.py:SKILL")
    except OSError as error:
        raise WrongUsage(f"Cannot read {target!r}: {error.strerror}.") from None
    raise WrongUsage(f"Name the file that defines {target!r} too: orchestrator run FILE.py:{target}")


def load(file: Path) -> ModuleType:
    path = file.resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise WrongUsage(f"Cannot read {str(file)!r}: {error.strerror}.") from None
    # Under its own name, a sibling that imports it gets this module and not a second copy.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or "." in path.stem
    spec = spec_from_loader("__skills__" if taken else path.stem, None, origin=str(path))
    assert spec is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(file)]
    try:
        with refusing_runs(_run_at_import):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except SystemExit as error:
        raise Problem(f"{file} exits while it is imported. {GUARD}\n{described(error)}") from None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise Problem(f"{file} could not be loaded.\n{described(error)}") from None
    return module


def _run_at_import(call: Call[Any]) -> Problem:
    """A run at the top level would spend money and have effects that nobody asked for."""
    return Problem(f"It starts a run of {call.name!r} while it is imported. {GUARD}")
