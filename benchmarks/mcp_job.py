"""How often an ordinary job with the reference filesystem and git MCP servers asks for approval.

python -m benchmarks.mcp_job [--questions]

Both servers must be on PATH. A scripted model lists a folder, reads two files, edits one, creates one, and
runs git's status, add and commit. An absolute path that the model put together stands nowhere in the
goal, so it is asked about.
"""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from orchestrator import MCPServer, MiniAgent, Ok, Orchestrator, Pending
from orchestrator.testing import ScriptedModel, call_tool, say

GOAL = "Make README.md give the version in pyproject.toml, start a CHANGELOG.md, and commit both."
# Whether the goal names the folder, and whether the model writes absolute paths.
STYLES = {"relative paths": (True, False), "absolute paths": (True, True), "folder not named": (False, True)}
_PATHS = {"edit_file": ["path"], "write_file": ["path"]}
_GIT = {"git_add": ["repo_path", "files"], "git_commit": ["repo_path"]}
# The options of the filesystem server, and those of the git server.
SETUPS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "no configuration": ({}, {}),
    "paths as targets": ({"targets": _PATHS}, {"targets": _GIT}),
    "no targets for writes": ({"targets": {name: [] for name in _PATHS}}, {"targets": _GIT}),
    "nothing untrusted": ({"untrusted": False}, {"untrusted": False}),
}


def script(folder: Path, absolute: bool) -> ScriptedModel:
    def path(name: str) -> str:
        return str(folder / name) if absolute else name

    repo, edit = str(folder), {"oldText": "Version 1.0", "newText": "Version 1.1"}
    steps = [
        call_tool("fs_list_directory", path=repo),
        call_tool("fs_read_text_file", path=path("README.md")),
        call_tool("fs_read_text_file", path=path("pyproject.toml")),
        call_tool("fs_edit_file", path=path("README.md"), edits=[edit]),
        call_tool("fs_write_file", path=path("CHANGELOG.md"), content="# Changelog\n\n## 1.1\n"),
        call_tool("git_git_status", repo_path=repo),
        call_tool("git_git_add", repo_path=repo, files=["README.md", "CHANGELOG.md"]),
        call_tool("git_git_commit", repo_path=repo, message="Update the version, and add a changelog"),
    ]
    return ScriptedModel([*steps, say("Committed.")])


def git(folder: Path, *words: str) -> str:
    return subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True, text=True).stdout


async def questions(folder: Path, setup: str, names_folder: bool, absolute: bool) -> list[Pending]:
    """Do the job in this empty folder, approving whatever waits."""
    (folder / "README.md").write_text("# Demo\n\nVersion 1.0\n")
    (folder / "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1.1"\n')
    git(folder, "init")
    git(folder, "config", "user.name", "Demo")
    git(folder, "config", "user.email", "demo@example.com")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    servers = [
        MCPServer("fs", "mcp-server-filesystem", [folder], **SETUPS[setup][0]),
        MCPServer("git", "mcp-server-git", ["--repository", folder], **SETUPS[setup][1]),
    ]
    asked: list[Pending] = []
    async with Orchestrator(servers, model=script(folder, absolute), store=":memory:") as app:
        result = await app.run(MiniAgent(GOAL + f" The repository is {folder}" * names_folder, servers))
        while not isinstance(result, Ok) and result.pending:
            asked += result.pending
            for item in result.pending:
                await app.approve(result.run_id, item.id)
            result = await app.resume(result.run_id)
    result.unwrap()
    if git(folder, "show", "--name-only", "--format=").split() != ["CHANGELOG.md", "README.md"]:
        raise RuntimeError("The job did not commit both files.")
    return asked


async def main() -> None:
    for setup in SETUPS:
        for style, habits in STYLES.items():
            with tempfile.TemporaryDirectory() as folder:
                asked = await questions(Path(folder).resolve(), setup, *habits)
            tools = ", ".join(item.path[-1] for item in asked)
            print(f"{setup}, {style}: {len(asked)}  {tools}", flush=True)
            for item in asked if "--questions" in sys.argv else ():
                print(item.question, end="\n\n")


if __name__ == "__main__":
    asyncio.run(main())
