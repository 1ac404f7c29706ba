"""A stored run's note of who started it, which says who may carry it on, and with what."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from supervisors.journal import summary
from supervisors.policy.conditions import AssumedCondition, CelCondition, Condition, Option
from supervisors.policy.policy import Policy

if TYPE_CHECKING:
    from supervisors.journal.history import History

Origin = Mapping[str, Any]

ATTENDED = "attended"  # true if someone is there to answer questions, and false if nobody ever can
CLUSTER = "cluster"  # where it was submitted, and the submitter's rules
CONTEXT = "a2a_context"  # the contextId of its task
FORK = "fork"  # the run and the call that it was forked at, its models, and the first run's origin
MAIN_AGENT = "main_agent"  # true if its call is made again from its goal
MCP = "mcp"  # which server's tool started it, and a digest of that call
OWNER = summary.OWNER
PIPED = "piped"  # the arguments that came through a pipe and so are untrusted, or true for all of them
SETUP = "setup"  # how the command line made its app
SKILL_TURN = "skill_turn"  # the conversation of which its root call, of a SKILL.md skill, is a turn
NOT_FROM_PYTHON = CLUSTER, OWNER, SETUP


def piped_in(origin: Origin) -> bool | tuple[str, ...]:
    piped = origin.get(PIPED) or False
    return tuple(piped) if isinstance(piped, list | tuple) else bool(piped)


def before_forks(origin: Origin) -> Origin:
    """A fork is its operator's own run, under the rules and with the prompts of the run that it came from."""
    first: Origin = origin[FORK]["origin"] if FORK in origin else origin
    return first


def is_submitted(history: "History") -> bool:
    return CLUSTER in history.began.origin


def is_local_command(origin: Origin) -> bool:
    """Whether the operator started it on the command line, to run on that machine."""
    return bool(origin.get(SETUP, {}).get("local")) and not origin.keys() & {OWNER, CLUSTER}


def rules_of(policy: Policy) -> dict[str, list[Any]]:
    """Only what restricts: a submitter grants nothing on a worker."""
    rules: dict[str, list[Any]] = {"deny": [*policy.deny], "approve": [*policy.approve], "conditions": []}
    for each in policy.conditions:
        if each.option != "allow_steered":
            # Listed by name too, so that a worker which is too old to read conditions counts them as true.
            rules[each.option].append(each.glob)
            rules["conditions"].append([each.option, each.glob, each.text, str(each)])
    return rules


def submitters_policy(history: "History") -> Policy | None:
    stored = before_forks(history.began.origin).get(CLUSTER)
    if not (stored and (stored["deny"] or stored["approve"])):
        return None
    always = {option: list(stored[option]) for option in ("deny", "approve")}
    conditions = tuple(_arrived(*each) for each in stored.get("conditions", ()))
    for each in conditions:
        always[each.option].remove(each.glob)
    policy = Policy(deny=always["deny"], approve=always["approve"])
    policy.conditions = conditions
    return policy


def _arrived(option: Option, glob: str, cel: str | None, shown: str) -> Condition:
    why = "only CEL travels to a worker. Write it in CEL, or keep it in the workers' policy alone"
    if cel is not None:
        try:
            return CelCondition(option, glob, cel, "this worker cannot read it")
        except ValueError as error:
            why = str(error).rstrip(".")
    return AssumedCondition(option, glob, shown, why)
