"""The public names, as docs/api.md lists them, and their members."""

import functools
import importlib
import inspect
import re

from orchestrator import Orchestrator
from tests.pages import ROOT, rows, sections

PACKAGES = "actors", "supervisors", "orchestrator"


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] in PACKAGES


def public_objects():
    """Each public class and function. Type aliases and constants are left out."""
    app = Orchestrator(store=":memory:")
    found = [type(app.runs), type(app.conversations)]
    for heading, table in sections(ROOT / "docs/api.md").items():
        module = importlib.import_module(heading.strip("`"))
        codes = (code for codes, _ in rows(table) for code in codes)
        names = (re.match(r"(?:await |async with |with )?([\w.]+)", code)[1] for code in codes)
        found += (getattr(module, name) for name in names if "." not in name)
    return [each for each in dict.fromkeys(found) if isinstance(each, type) or inspect.isfunction(each)]


def public_members(cls):
    """Its public methods and properties by name, with those that it inherits from our own classes."""
    kinds = property, functools.cached_property, classmethod, staticmethod
    return {
        name: member
        for base in reversed(cls.__mro__)
        if is_ours(base)
        for name, member in vars(base).items()
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, kinds))
    }
