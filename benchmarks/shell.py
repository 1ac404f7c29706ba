"""What the sandbox adds to a command, in an empty folder and in a large tree."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from orchestrator import Orchestrator, Workspace

FOLDERS, FILES_EACH, COMMANDS = 10_000, 10, 10


async def report(label: str, workspace: Workspace) -> None:
    app, times = Orchestrator(), []
    for _ in range(COMMANDS):
        start = time.perf_counter()
        (await app.run(workspace.bash("true"))).unwrap()
        times.append((time.perf_counter() - start) * 1000)
    print(f"{label}: first {times[0]:.0f} ms, then {statistics.median(times[1:]):.0f} ms")


async def main(root: Path) -> None:
    await report("No sandbox", Workspace(root, sandbox=False))
    await report("Empty folder", Workspace(root))
    for number in range(FOLDERS):
        folder = root / str(number // 100) / str(number)
        folder.mkdir(parents=True)
        for name in range(FILES_EACH):
            (folder / f"{name}.py").touch()
    await asyncio.sleep(2)  # folders that changed just now are listed again for each command
    await report(
        f"{FOLDERS * FILES_EACH:,} files in {FOLDERS:,} folders", Workspace(root, protect="*.private")
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
