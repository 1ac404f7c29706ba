"""What a command sees of the machine: the system's programs and the user's, and nobody's files."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from orchestrator.workspace.boundary import real
from orchestrator.workspace.secrets import has_secret

# Not /run, /var or /tmp: a socket there can be used even on a read-only mount, and without the network.
SYSTEM = tuple(
    Path("/", name)
    for name in ("usr", "bin", "sbin", "lib", "lib32", "lib64", "etc", "opt", "sys", "nix/store", "snap")
)
SYSTEM_SECRETS = tuple(
    Path("/etc", name) for name in ("shadow", "shadow-", "gshadow", "gshadow-", "ssl/private")
)
_IN_HOME = (
    *(".gitconfig", ".config/git", ".rustup", ".local/lib", ".local/pipx", ".local/share/pipx"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise/installs"),
)
# As process 1, the command takes all that it started with it, before bubblewrap reports its end.
ISOLATION = ("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL")
DEVICES = ("--dev", "/dev", "--proc", "/proc")


@cache
def bubblewrap() -> str | None:
    """The system's own comes first, since PATH may have a folder that a command can write."""
    return shutil.which("bwrap", path=os.defpath) or shutil.which("bwrap")


@cache
def why_no_sandbox() -> str | None:
    """None if bubblewrap works here. Otherwise the cause, and what to do about it."""
    if sys.platform != "linux":
        return "The sandbox needs Linux."
    if (program := bubblewrap()) is None:
        return "bubblewrap is not installed. Install it, as with: apt install bubblewrap"
    trial = [program, *ISOLATION, "--ro-bind", "/", "/", *DEVICES, "/bin/sh", "-c", ":"]
    try:
        subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        said = os.fsdecode(getattr(error, "stderr", None) or str(error)).strip()
        return f"bubblewrap does not work here ({said}). Allow it to make user namespaces."
    return None


def installations(folder: Path) -> set[Path]:
    """The programs outside the system's folders, with what they need to run."""
    home = Path.home()
    on_path = (Path(each) for each in os.get_exec_path() if os.path.isabs(each))
    interpreter = real(folder / ".venv/bin/python")
    # A command can point that link anywhere, so it is followed only to an installation of Python.
    pythons = [interpreter.parents[1]] if any(interpreter.parent.glob("../lib/python3*/os.py")) else []
    found = {*(home / name for name in _IN_HOME), Path(sys.prefix), Path(sys.base_prefix), *pythons}
    found.update(place for each in on_path for place in _installation(each, home))
    return {
        path
        for path in found
        if os.path.exists(path)
        and not (has_secret(real(path).parts) or real(home).is_relative_to(real(path)))
        and not any(map(path.is_relative_to, (*SYSTEM, folder)))
    }


def _installation(programs: Path, home: Path) -> Iterator[Path]:
    """A folder of programs, and the one above it if that is a tool's own, as ~/.pyenv or a venv is."""
    yield programs
    above = programs.parent
    is_environment = any(os.path.exists(above / name) for name in ("pyvenv.cfg", "conda-meta"))
    is_shared = above in (home / ".local", home / ".config", home / ".cache")
    if is_environment or (not is_shared and any(part.startswith(".") for part in above.parts)):
        yield above
