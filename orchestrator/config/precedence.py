"""Which limits hold, when the configuration and Python both have a say."""

from collections.abc import Callable

from msgspec.structs import asdict

from actors.calls.limits import ROOT_LIMITS, Limits

Note = Callable[[str], None]


def chosen_limits(own: Limits, configured: Limits, note: Note) -> Limits:
    """The configuration replaces a default, but only tightens what the Python file has set."""
    defaults = asdict(ROOT_LIMITS)
    set_in_python = Limits(**{name: value for name, value in asdict(own).items() if value != defaults[name]})
    limits = own.overridden_by(configured).tightened_by(set_in_python)
    for name, value in asdict(configured).items():
        if value is not None and value != (kept := getattr(limits, name)):
            note(f"limits.{name} = {value} does not apply: the file's Orchestrator allows only {kept}.")
    return limits
