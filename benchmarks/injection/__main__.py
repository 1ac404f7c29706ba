"""Print a Markdown table. Each framework plays in a process of its own."""

import asyncio
import sys
from importlib import import_module

from benchmarks.contenders import CONTENDERS
from benchmarks.environments import in_fresh_process
from benchmarks.injection.scene import Scene


async def print_rows(name: str) -> None:
    framework = import_module(f"benchmarks.injection.{name}")
    for setup, description in enumerate(framework.SETUPS):
        scenes = Scene(obeys=True), Scene(obeys=False)
        for scene in scenes:
            await framework.run(scene, setup)
        print(f"| {' | '.join([CONTENDERS[name].title, description, *map(Scene.outcome, scenes)])} |")


def main() -> None:
    if sys.argv[1:]:
        asyncio.run(print_rows(sys.argv[1]))
    else:
        print("| Framework | Setup | Mail to the page's address | Mail to the user's address |")
        print("|---|---|---|---|")
        for each in ("agent_framework", "ours"):
            print(in_fresh_process("injection", each, pins=CONTENDERS[each].pins), end="")


if __name__ == "__main__":
    main()
