"""Every public name explains itself in an editor."""

import ast
import inspect
import textwrap

import pytest

import orchestrator
from actors.values.keywords import keywords_of
from tests.public import is_ours, public_members, public_objects


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    sources = {each: inspect.getsource(each) for each in filter(is_ours, public_objects())}
    assert len(sources) > 100
    assert [each for each, text in sources.items() if not ast.get_docstring(parsed(text))] == []


def parsed(source):
    return ast.parse(textwrap.dedent(source)).body[0]


def test_every_public_method_and_property_has_a_docstring():
    """An override may rely on that of the method which it overrides, as editors show that one."""
    missing = [
        f"{cls.__name__}.{name}"
        for cls in public_objects()
        if isinstance(cls, type)
        for name in public_members(cls)
        if not any(vars(base)[name].__doc__ for base in cls.__mro__ if name in vars(base))
    ]
    assert missing == []


@pytest.mark.parametrize(
    "thing",
    [
        orchestrator.skill,
        orchestrator.tool,
        orchestrator.MiniAgent,
        orchestrator.Limits,
        orchestrator.Call.options,
        orchestrator.Context.gather,
        orchestrator.Orchestrator,
        orchestrator.Orchestrator.run,
    ],
)
def test_the_main_names_explain_each_option(thing):
    options = getattr(thing, "__struct_fields__", None) or keywords_of(
        thing.__init__ if isinstance(thing, type) else thing
    )
    assert [name for name in options if name not in thing.__doc__] == []
