"""`orchestrator run`: an entry point or the main agent, watched to its end."""

import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

from actors.values.copying import BadValue
from actors.values.options import suggestion
from orchestrator import Call, File, FileSkill, Skill
from orchestrator.app.runner import LocalRunner, Runner
from orchestrator.cli import attaching, clustering, continuing, options, process
from orchestrator.cli.commands.check_setup import missing_grants
from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.exporting import start_export
from orchestrator.cli.foreground import attend, preparing
from orchestrator.cli.output import note
from orchestrator.cli.pending import Commands
from orchestrator.cli.piping import piped_text
from orchestrator.cli.project.assemble import Assembly, Setup, assemble
from orchestrator.cli.project.entry import entry_point, file_and_name
from orchestrator.runs.origin import PIPED, SKILL_TURN
from supervisors.run import Run

RunTarget = Annotated[
    str | None,
    typer.Argument(
        metavar="[FILE.py[:SKILL] | NAME]",
        help="SKILL may be left out if the file has one entry point. NAME is a SKILL.md skill.",
    ),
]


def run(
    target: RunTarget = None,
    input: options.Input = "{}",
    goal: options.Goal = None,
    last: continuing.Continue = False,
    conversation: continuing.ConversationId = None,
    attach: attaching.Attach = None,
    model: options.ModelName = None,
    setting: options.Settings = None,
    skills: options.Skills = None,
    grant: options.GrantFlags = None,
    allow_ignored: options.AllowIgnored = None,
    enable_mcp: options.EnableMcp = None,
    config: options.ConfigPath = None,
    store: options.StorePath = None,
    otlp: options.Otlp = None,
    temporal: clustering.TemporalAddress = None,
    namespace: clustering.Namespace = None,
    task_queue: clustering.TaskQueue = None,
    as_json: options.AsJson = False,
) -> None:
    """Run a skill, or the main agent on a --goal, and show the calls as they happen.

    Exits with 0 if it ends ok, 2 for wrong usage, 3 if it needs input, and 1 otherwise.
    """
    if target is None and not (goal or "").strip():
        raise WrongUsage('Name a skill to run, or give the main agent a task: orchestrator run --goal "..."')
    clustering.refuse_workers_flags(temporal, model, setting, grant, enable_mcp)
    if temporal is not None and allow_ignored:
        raise WrongUsage("With --temporal, set workspace.allow_ignored in the workers' orchestrator.toml.")
    file, name = (None, None) if target is None else file_and_name(target)
    setup = Setup.of(
        skills,
        grant,
        enable_mcp,
        file=str(file) if file else None,
        model=model,
        settings=options.read_settings(setting),
        config=config,
        store=store,
        allow_ignored=tuple(allow_ignored or ()),
        local=True,
    )
    arguments, here = None if input == "-" else options.read_input(input), Path.cwd()
    files = attaching.read_files(attach or ())
    out = process.reserve_stdout() if as_json else sys.stdout
    with preparing():
        made = assemble(setup, ask=True)
        earlier = continuing.continued(made.app, last, conversation)
        skill = _skill(made, name, goal, bool(made.app.model or temporal), is_turn=earlier is not None)
        turn_of = earlier.id if earlier else continuing.new_id(made.app.store) if skill is None else None
        root, piped = _root(made, skill, arguments, goal or "", files, turn_of)
        cluster = clustering.cluster_if_asked(made.app, temporal, namespace, task_queue)
        report_trace = start_export(otlp, made.config.tracing)

    runner: Runner = cluster or LocalRunner(made.app, made.main_agent)
    origin = made.origin(main_agent=skill is None) | ({SKILL_TURN: turn_of} if skill and turn_of else {})
    origin |= {PIPED: piped} if piped else {}

    def start() -> AbstractAsyncContextManager[Run[Any]]:
        return runner.start(root(), goal=goal, origin=origin)

    cancelling = [signal.SIGINT] if cluster else None
    again = made.setup.arguments() + clustering.arguments(temporal, namespace, task_queue)
    commands = Commands(made.app.store, here, again)
    follow_up = commands.to_follow_up(turn_of) if turn_of else ""
    attend(made.app, start, commands, out, as_json, report_trace, cancelling, follow_up)


def _skill(
    made: Assembly, name: str | None, goal: str | None, has_model: bool, is_turn: bool
) -> Skill[..., Any] | None:
    """None for the main agent. `is_turn` says that a conversation is being continued."""
    file = made.setup.file
    # The skill folders that happen to be there do not change what `run FILE.py` means.
    own = [key for key, skill in made.app.entry_points.items() if not isinstance(skill, FileSkill)]
    name = own[0] if name is None and len(own) == 1 and not (is_turn and goal) else name
    skill: Skill[..., Any]
    if name is None and goal and goal.strip():
        options.require_model(has_model)
        return None
    if made.module and file:
        skill = entry_point(made.app, made.module, Path(file), name)
    elif name and name in made.app.entry_points:
        skill = made.app.entry_points[name]
    else:
        raise WrongUsage(
            f"No SKILL.md skill is named {name!r}.{suggestion(name or '', made.app.entry_points)}\n"
            f"Add its folder with --skills DIR, or name its Python file: orchestrator run FILE.py:{name}"
        )
    if isinstance(skill, FileSkill):
        options.require_model(has_model)
        # The run may well end ok without these tools, but with its work undone.
        for finding in missing_grants(skill, made):
            note(f"{finding.message} {finding.fix}")
    elif is_turn:
        raise WrongUsage(
            f"{skill.name!r} is a Python skill, which cannot take a turn of a conversation. "
            'Ask the main agent to call it: orchestrator run FILE.py --continue --goal "..."'
        )
    elif made.setup.grants and not any(
        isinstance(each, FileSkill) for each in made.app.entry_points.values()
    ):
        note(f"--grant is for the main agent and SKILL.md skills. {skill.name!r} has what its uses= lists.")
    return skill


def _root(
    made: Assembly,
    skill: Skill[..., Any] | None,
    arguments: dict[str, Any] | None,
    goal: str,
    files: list[File],
    conversation: str | None,
) -> tuple[Callable[[], Call[Any]], list[str]]:
    """The call, and which of its arguments were piped in. `arguments` is None for `--input -`.

    The call is made late, since one that is never submitted warns.
    """
    if skill is None:
        if arguments:
            raise WrongUsage("--input is for a named skill. To give the main agent data, pipe it in.")
        given = attaching.as_input(text := piped_text(wait=arguments is None), files)
        return lambda: made.main_agent(goal, given, conversation), ["input"] if text else []
    piped = []
    if isinstance(skill, FileSkill):
        text = None if arguments and "input" in arguments else piped_text(wait=arguments is None)
        piped = ["input"] if text else []
        arguments = {key: value for key, value in (("task", goal), ("input", text)) if value} | (
            arguments or {}
        )
        if files:
            arguments["input"] = attaching.as_input(arguments.get("input"), files)
    else:
        if arguments is None:  # otherwise standard input is left to the skill's own code
            arguments = options.read_input(piped_text(wait=True) or "")
            piped = list(arguments)
        arguments = arguments | attaching.as_arguments(skill, arguments, files)
    try:
        skill.signature.accept((), arguments)
    except BadValue as error:
        shape = ", ".join(f'"{parameter}": ...' for parameter in skill.signature.names)
        raise WrongUsage(f"{error.problem}\nIts arguments go in --input '{{{shape}}}'") from None
    return lambda: skill(**arguments), piped
