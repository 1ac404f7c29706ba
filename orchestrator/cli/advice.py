"""The runtime words a fix as Python. This words it as the flag or TOML key that a command's user has."""

import json
import shlex

from msgspec.structs import replace

from actors.calls.result import Error, Fix
from supervisors.budget.budget import Budget

_MAIN_AGENT = ("main",)


def in_command_terms(error: Error) -> Error:
    """The same error, with its fix in terms of orchestrator.toml where that file can make it."""
    if error.fix is None or (text := _in_toml(error, error.fix)) is None:
        return error
    return replace(error, message=error.message.replace(error.fix.text, text))


def _in_toml(error: Error, fix: Fix) -> str | None:
    if fix.setting == "deny" and isinstance(fix.value, dict):
        glob = json.dumps(next(iter(fix.value)))
        return f"change the condition of {glob} in policy.deny in orchestrator.toml, or where it is set"
    if fix.setting == "allow_steered":
        return f"add {json.dumps(fix.value)} to policy.allow_steered in orchestrator.toml"
    if fix.setting == "deny":
        return f"remove {json.dumps(fix.value)} from policy.deny in orchestrator.toml, or where it is set"
    if fix.setting == "grant" or (fix.setting == "uses" and error.path[:-1] == _MAIN_AGENT):
        return f"--grant {shlex.quote(fix.value)}, or add it to [grants] or agent.tools in orchestrator.toml"
    if fix.setting == "indirect":
        return _indirect(fix.value)
    if fix.setting == "output_cap":
        return f"--setting max_tokens={fix.value * 2}, or model.settings.max_tokens in orchestrator.toml"
    if fix.setting == "price":
        return "In orchestrator.toml, set model.name and model.price = {input = 3, output = 15}"
    if fix.setting == "max_turns" and error.path == _MAIN_AGENT:
        return f"agent.max_turns = {fix.value * 2} in orchestrator.toml"
    if fix.owner == Budget.OF_THE_RUN:  # the lower of the two files' limits holds
        return f"raise limits.{fix.setting} in orchestrator.toml, and in your Python file if that sets it."
    return None


def _indirect(grants: dict[str, list[str]]) -> str:
    lines = (f"{json.dumps(skill)} = {json.dumps(tools)}" for skill, tools in grants.items())
    return f"under [policy.indirect] in orchestrator.toml: {' and '.join(lines)}"
