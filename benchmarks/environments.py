"""Fresh processes. Each peer has an environment of its own, which uv makes on first use."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parent.parent
SDK = "opentelemetry-sdk==1.46.2"

# The user's sampling, export and tracing settings would change what is measured, or send it somewhere.
DROPPED = "OTEL_", "LANGSMITH_", "LANGCHAIN_", "LANGGRAPH_", "LOGFIRE_", "OPENAI_", "ENABLE_", "PYTHONDONT"
QUIET = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "ENABLE_INSTRUMENTATION": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@cache
def python_with(pins: tuple[str, ...]) -> str:
    """This interpreter if nothing is pinned, or else one of the same version that has only these."""
    if not pins:
        return sys.executable
    uv = (
        os.environ.get("UV") or shutil.which("uv") or sys.exit("The peers need uv. Use: uv run -m benchmarks")
    )
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    name = "-".join([pins[0].replace("==", "-"), "python", *map(str, sys.version_info[:3])])
    folder = caches / "skill-orchestrator" / "peers" / name
    python = str(folder / "bin" / "python")
    for command in (
        ["venv", "--allow-existing", "--python", sys.executable, str(folder)],
        ["pip", "install", "--compile-bytecode", "--python", python, *pins, SDK],
    ):
        if subprocess.run([uv, "--quiet", *command]).returncode:
            sys.exit(f"Could not install {' '.join(pins)} in {folder}.")
    return python


def variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(DROPPED)} | QUIET


def output_of(command: Sequence[str]) -> str:
    done = subprocess.run(command, cwd=ROOT, env=variables(), stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"The sample failed: {' '.join(command)}")
    return done.stdout


def in_fresh_process(module: str, *arguments: str, pins: tuple[str, ...] = ()) -> str:
    return output_of([python_with(pins), "-m", f"benchmarks.{module}", *arguments])
