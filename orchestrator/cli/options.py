"""The options that commands share, and what reads them."""

from typing import Annotated, Any

import msgspec
import typer

from actors.definitions.mini_agent import each_model
from orchestrator import ModelError, Orchestrator, ProviderModel
from orchestrator.cli.errors import Problem, WrongUsage

File = Annotated[str | None, typer.Argument(metavar="[FILE.py]", help="A file that defines Python skills.")]
Input = Annotated[
    str,
    typer.Option(
        "--input",
        metavar="JSON|-",
        show_default=False,
        help="The arguments, as a JSON object. With -, wait for standard input, which for a --goal is text.",
    ),
]
Goal = Annotated[
    str | None,
    typer.Option("--goal", metavar="TEXT", help="The run's goal. With no skill, the main agent's task."),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="PROVIDER:NAME",
        help="The model, in place of the Orchestrator's own. Any more, after commas, are fallbacks.",
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--setting",
        metavar="NAME=VALUE",
        help="A model setting, such as max_tokens=16000, thinking=high or temperature=0. May be repeated.",
    ),
]
Otlp = Annotated[
    str | None,
    typer.Option(
        "--otlp", metavar="URL", help="Send the trace to a collector, such as http://localhost:4318."
    ),
]
Skills = Annotated[
    list[str] | None,
    typer.Option("--skills", metavar="DIR", help="A folder of SKILL.md files. May be repeated."),
]
GrantFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--grant",
        metavar="TOOL",
        help="Grant a tool, such as bash, to the main agent and SKILL.md skills. May be repeated.",
    ),
]
AllowIgnored = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-ignored",
        metavar="PATH",
        help="Let file tools read a path or glob that git ignores. May be repeated.",
    ),
]
EnableMcp = Annotated[
    list[str] | None,
    typer.Option(
        "--enable-mcp",
        metavar="NAME",
        help="Enable a server of .mcp.json and grant its tools. May be repeated.",
    ),
]
ConfigPath = Annotated[
    str | None,
    typer.Option(
        "--config", metavar="FILE", help="The settings, in place of the project's orchestrator.toml."
    ),
]
StorePath = Annotated[
    str | None,
    typer.Option(
        "--store", metavar="PATH|URL", help="A SQLite file or Redis, in place of .orchestrator/runs.db."
    ),
]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only the result, as JSON.")]

_EXAMPLE = """Write it like this, with both kinds of quotes: --input '{"name": "Ada"}'"""


def read_input(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise WrongUsage(f"--input must be a JSON object. {error}.\n{_EXAMPLE}") from None
    except RecursionError:
        raise WrongUsage("--input is nested too deeply.") from None


def read_settings(flags: list[str] | None) -> dict[str, Any]:
    """A value is JSON, or else text."""
    settings: dict[str, Any] = {}
    for flag in flags or ():
        name, _, text = map(str.strip, flag.partition("="))
        if not (name and text):
            raise WrongUsage("--setting takes NAME=VALUE, as in: --setting thinking=high")
        if name == "extra_headers":  # flags are stored with the run
            raise WrongUsage("Headers may hold keys. Set model.settings.extra_headers in orchestrator.toml.")
        try:
            settings[name] = msgspec.json.decode(text)
        except (ValueError, RecursionError):
            settings[name] = text
    return settings


def require_model(has_model: bool) -> None:
    if not has_model:
        raise WrongUsage("This needs a model. Pass --model PROVIDER:NAME, or set model in orchestrator.toml.")


def check_model(app: Orchestrator) -> None:
    """What is wrong with the model's set-up is reported now, before any tool has had its effect."""
    try:
        for model in each_model(app.model):
            if isinstance(model, ProviderModel):
                model.check()
    except ValueError as error:
        raise WrongUsage(str(error)) from None
    except ModelError as error:
        raise Problem(str(error)) from None
