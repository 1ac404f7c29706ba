"""The reference lists every public name, option, key and variable, and nothing that does not exist."""

import ast
import functools
import importlib
import inspect
import re
import ssl
import typing
from pathlib import Path

import msgspec
import pytest
import temporalio
import typer
from opentelemetry import environment_variables as otel_api
from opentelemetry.sdk import environment_variables as otel_sdk

import orchestrator
from actors.definitions.mini_agent import AgentSpec
from orchestrator.cli import program
from orchestrator.config import Config, read_config
from tests.pages import PAGES, ROOT, blocks, prose, rows, sections

API, CLI, CONFIGURATION = (sections(ROOT / f"docs/{name}.md") for name in ("api", "cli", "configuration"))
# They serve the command line, or `orchestrator` exports all of theirs that is public.
INTERNAL = {
    "a2a",
    "app",
    "check",
    "cli",
    "config",
    "console",
    "mcp",
    "models",
    "runs",
    "skillfiles",
    "storage",
    "telemetry",
    "temporal",
    "workspace",
}
# The reference writes a member as `ctx.call`. These are the classes that are not named like their instance.
INSTANCES = {
    "feed": "ReportFeed",
    "mcp_server": "MCPServer",
    "ctx": "Context",
    "app": "Orchestrator",
    "scripted": "ScriptedModel",
    "server": "A2AServer",
}
FULLY_LISTED = {"ctx", "app", "run", "handle", "ref", "cluster", "worker", "scripted", "step"}
# Where the defaults of their `**options` stand.
FORWARDS_TO = {"tool": orchestrator.Tool, "MiniAgent": AgentSpec}
EMPTY = inspect.Parameter.empty


def entries(heading):
    """Each entry of a module as its dotted name, its parameters if given, and whether it is awaited."""
    for codes, _ in rows(API[heading]):
        for code in codes:
            match = re.fullmatch(r"(await |async with |with )?([\w.]+)(?:\((.*)\))?", code)
            yield match[2], match[3], match[1] == "await "


def class_of(module, instance):
    if instance.startswith("app."):
        return type(getattr(orchestrator.Orchestrator(store=":memory:"), instance.removeprefix("app.")))
    return getattr(module, INSTANCES.get(instance, instance.title()))


def written_parameters(text, module):
    """A default of `...` is one that cannot be written down, such as a function."""
    scope = vars(orchestrator) | vars(module)
    return inspect.signature(eval(f"lambda {text}: None", scope)).parameters


def keywords_behind(function):
    """The names that `**options` stands for, where an `Unpack` of it or of an overload tells them."""
    function = function.__init__ if inspect.isclass(function) else inspect.unwrap(function)
    names = set()
    for form in [function, *typing.get_overloads(function)]:
        for name, parameter in inspect.signature(form).parameters.items():
            if unpacked := re.match(r"Unpack\[(\w+)\]", str(parameter.annotation)):
                names |= form.__globals__[unpacked[1]].__annotations__.keys()
            elif parameter.kind is parameter.KEYWORD_ONLY:
                names.add(name)
    return names


def check_signature(name, written, function):
    real = {key: value for key, value in inspect.signature(function).parameters.items() if key != "self"}
    if "options" in real and "options" not in written:
        del real["options"]
        assert written.keys() - real.keys() == keywords_behind(function) - real.keys(), name
        if name in FORWARDS_TO:
            for key, theirs in inspect.signature(FORWARDS_TO[name]).parameters.items():
                assert theirs.default in (EMPTY, written[key].default), f"{name}: {key}"
        written = {key: value for key, value in written.items() if key in real}
    assert list(written) == list(real), name
    for ours, theirs in zip(written.values(), real.values(), strict=True):
        assert ours.kind == theirs.kind, f"{name}: {ours}"
        unwritten = ours.default is ... or repr(theirs.default) == "<factory>"
        assert ours.default == theirs.default or (
            unwritten and EMPTY not in (ours.default, theirs.default)
        ), f"{name}: {ours}"


def test_every_subpackage_is_in_the_reference_or_is_internal():
    found = {path.parent.name for path in ROOT.glob("orchestrator/*/__init__.py")}
    assert {name for name in found if f"`orchestrator.{name}`" not in API} == INTERNAL


@pytest.mark.parametrize("heading", API)
def test_the_api_reference_has_every_name_and_its_signature(heading):
    module = importlib.import_module(heading.strip("`"))
    listed = {name for name, _, _ in entries(heading)}
    if hasattr(module, "__all__"):
        assert {name for name in listed if "." not in name} == set(module.__all__)
    for instance in FULLY_LISTED & {name.partition(".")[0] for name in listed}:
        owner = class_of(module, instance)
        members = {name for name in vars(owner) if name[0] != "_"} - {
            *getattr(owner, "__struct_fields__", ())
        }
        inherited = {name for base in owner.__bases__ for name in (*dir(base), *typing.get_type_hints(base))}
        assert {f"{instance}.{name}" for name in members - inherited} - listed == set()
    for name, parameters, awaited in entries(heading):
        instance, _, member = name.rpartition(".")
        thing = getattr(class_of(module, instance) if instance else module, member)
        assert awaited == inspect.iscoroutinefunction(thing), name
        if parameters is None:
            assert not inspect.isfunction(thing), f"{name} lacks its signature"
        else:
            check_signature(name, written_parameters(parameters, module), thing)


@functools.cache
def real_options():
    """For each command, its options by flag."""
    return {
        name: {flag: option for option in command.params for flag in option.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(program).commands.items()
    }


def test_the_command_line_reference_has_every_command():
    assert {code.split()[0] for codes, _ in rows(CLI["Commands"]) for code in codes} == real_options().keys()


def test_the_command_line_reference_has_every_option_and_its_default():
    listed = {}
    for codes, where, meaning in rows(CLI["Options"]):
        named = set(where.removeprefix("all but ").split(", "))
        names = real_options().keys() - named if where.startswith("all but ") else named
        default = meaning.partition("Default: ")[2]
        listed |= {(name, code.split()[0]): default for name in names for code in codes}
    assert listed == {
        (name, flag): str(option.default or "")
        for name, options in real_options().items()
        for flag, option in options.items()
    }


def test_every_command_in_the_manual_exists_with_its_options():
    """This covers those that cannot be run here, and those in the running text."""
    code = [block.text for page in PAGES for block in blocks(page) if block.language in ("sh", "console")]
    code += [span for page in PAGES for span in re.findall(r"`([^`]+)`", prose(page))]
    used = re.findall(r"(?:^|[$/] ?|\w=\S+ )orchestrator ([a-z]+)([^#\n]*)", "\n".join(code), re.MULTILINE)
    assert used
    for name, rest in used:
        assert set(re.findall(r"--[a-z-]+", rest)) <= real_options()[name].keys(), name + rest


def settings(kind, prefix=""):
    """Each key below a msgspec type, with its default."""
    for field in kind.fields:
        inner = getattr(field.type, "types", [field.type])[0]
        if isinstance(inner, msgspec.inspect.StructType):
            yield from settings(inner, f"{prefix}{field.name}.")
        elif isinstance(getattr(inner, "value_type", None), msgspec.inspect.StructType):
            yield from settings(inner.value_type, f"{prefix}{field.name}.NAME.")
        else:
            default = "" if field.default is msgspec.NODEFAULT else field.default or ""
            default = "true" if default is True else default
            yield prefix + field.name, default if isinstance(default, str) else f"{default:,}"


def test_the_configuration_reference_has_every_key_and_its_default():
    table = CONFIGURATION["Keys"].replace("| | ", "|  | ")
    listed = {key: default for keys, default, _ in rows(table) for key in keys}
    assert listed == dict(settings(msgspec.inspect.type_info(Config)))


def test_the_configuration_reference_has_a_valid_example(tmp_path):
    [example] = blocks(ROOT / "docs/configuration.md")
    (tmp_path / example.file).write_text(example.text)
    assert read_config(tmp_path / example.file).limits.max_cost == 2


def variables_in_the_source():
    """Whole names with a known prefix, and any name that is asked of the environment on the spot."""
    for package in ("actors", "supervisors", "orchestrator"):
        for path in (ROOT / package).rglob("*.py"):
            source = path.read_text(encoding="utf-8")
            yield from re.findall(r"(?:environ(?:\.get\(|\[)|getenv\()\"(\w+)\"", source)
            known = r"(?:ORCHESTRATOR|OTEL|TEMPORAL|OPENAI|ANTHROPIC|GOOGLE|GEMINI)_\w*[A-Z]"
            texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            yield from (text for text in texts if isinstance(text, str) and re.fullmatch(known, text))


def a_library_reads(name):
    if name.startswith("TEMPORAL_"):  # in its compiled code
        [bridge] = Path(temporalio.__file__).parent.glob("bridge/temporal_sdk_bridge*")
        return name.encode() in bridge.read_bytes()
    return name in {*dir(otel_api), *dir(otel_sdk), ssl.get_default_verify_paths().openssl_cafile_env}


def test_the_configuration_reference_has_every_variable():
    listed = {name for names, _ in rows(CONFIGURATION["Environment variables"]) for name in names}
    ours = set(variables_in_the_source())
    assert ours - listed == set()
    assert [name for name in listed - ours if not a_library_reads(name)] == []
