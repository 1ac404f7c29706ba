"""The runtime words a fix as Python. This words it as the flag or TOML key that a command's user has."""

import json
import re

from orchestrator import Error

_MAIN_AGENT = ("main",)


def in_command_terms(error: Error) -> Error:
    """The same error, with its fix in terms of orchestrator.toml where that file can make it."""
    text = error.message
    if error.rule == "denied":
        text = text.replace("from Policy(deny=)", "from policy.deny in orchestrator.toml, or where it is set")
    elif error.rule == "indirect":
        text = re.sub(r"Policy\(indirect=(\{.*\})\)$", lambda found: _indirect(json.loads(found[1])), text)
    elif error.rule == "max_turns" and error.path == _MAIN_AGENT:
        text = re.sub(
            r"MiniAgent\(\.\.\., max_turns=(\d+)\)", r"agent.max_turns = \1 in orchestrator.toml", text
        )
    else:
        text = re.sub(
            r"(the limit on the run\.\nTo allow more: raise )Limits\((\w+)=\) there",
            r"\1limits.\2 in orchestrator.toml",
            text,
        )
    return Error(error.status, error.rule, text, error.path, error.exception, error.traceback)


def _indirect(grants: dict[str, list[str]]) -> str:
    lines = (f"{json.dumps(skill)} = {json.dumps(tools)}" for skill, tools in grants.items())
    return f"under [policy.indirect] in orchestrator.toml: {' and '.join(lines)}"
