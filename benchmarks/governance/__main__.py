"""Run each governance case on each framework, in a process of its own, and print Markdown tables.

The script and the tools count requests and tokens themselves, and only the writers' output counts as tokens.
Each case gets 120 s and 4 GiB. The script stops delegating at 500 model requests.
"""

import argparse
import asyncio
import json
import os
import resource
import subprocess
import sys
from importlib import import_module

from benchmarks.contenders import CONTENDERS
from benchmarks.environments import ROOT, python_with, variables
from benchmarks.governance.scenes import CASES, Scene
from benchmarks.report import heading

FRAMEWORKS = ["autogen", "langgraph", "openai_agents", "pydantic_ai", "agent_framework", "ours"]
MAX_SECONDS, MAX_BYTES = 120, 4 * 2**30


async def observe(name: str, case: str, option: int = 0) -> str:
    framework, scene = import_module(f"benchmarks.governance.{name}"), Scene(case, option)
    seen = await CASES[case].observe(framework, scene)
    if case in framework.LACKS and not option:
        seen = f"*{framework.LACKS[case]}.* {seen}"
    return f"{seen} ({', '.join(scene.notes)})" if scene.notes else seen


async def play_here(name: str, case: str, option: str) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    seen = await observe(name, case, int(option))
    print(
        json.dumps([seen, import_module(f"benchmarks.governance.{name}").OPTIONS.get(case, [])]), flush=True
    )
    os._exit(0)  # a framework's leftovers must not hold up the table


def cell(name: str, case: str, option: int = 0) -> tuple[str, list[str]]:
    """What was seen, and the options that the framework has for this case."""
    command = [
        python_with(CONTENDERS[name].pins),
        "-m",
        "benchmarks.governance",
        "--play",
        name,
        case,
        str(option),
    ]
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=variables(), capture_output=True, text=True, timeout=MAX_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"No result in {MAX_SECONDS} s", []
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe case failed to run: {name} {case}")
    seen, options = json.loads(done.stdout)
    print(case, name, option, seen, sep=": ", file=sys.stderr)
    return seen, options


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.governance", description=__doc__)
    parser.add_argument("-k", "--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("-c", "--contenders", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--play", nargs=3, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.play:
        return asyncio.run(play_here(*asked.play))
    defaults, helped = [], []
    for case in asked.cases:
        defaults.append(row := [CASES[case].title])
        for name in asked.contenders:
            seen, options = cell(name, case)
            row.append(seen)
            for number, option in enumerate(options, 1):
                helped.append([row[0], CONTENDERS[name].title, option, cell(name, case, number)[0]])
    print(table(["With defaults", *map(heading, asked.contenders)], defaults))
    if helped:
        print("\n" + table(["With an option", "Framework", "Option", "Seen"], helped))


if __name__ == "__main__":
    main()
