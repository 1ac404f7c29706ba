"""A project folder, and the real command in it with a scripted model server."""

import json
import sys
from pathlib import Path

from tests.cli.command import run, write
from tests.models.server import Reply, ScriptedServer

MODEL = ("--model", "anthropic:some-model")


def configure(text, name="orchestrator.toml"):
    return write(name, text, prelude="")


def skill_file(name, header="", folder=".claude/skills"):
    write(f"{folder}/{name}/SKILL.md", f"---\ndescription: Does {name}.\n{header}\n---\nDo it.\n", prelude="")


def found_server():
    """A `.mcp.json` whose server leaves a mark when it starts, and then fails."""
    server = {"command": sys.executable, "args": ["-c", "open('started', 'w')"]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))


def played(*arguments, calls=(), **env):
    """The finished command, and the requests of a model that makes these calls and then answers."""
    with ScriptedServer() as server:
        server.will(*(Reply(calls=[(name, json.dumps(given))]) for name, given in calls), Reply(["Done"]))
        done = run(*arguments, ANTHROPIC_BASE_URL=server.url, **env)
    return done, [request.body for request in server.requests]


def tools(body):
    return {tool["name"] for tool in body.get("tools", ())}
