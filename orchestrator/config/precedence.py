"""Which model and limits hold, when flags, the environment, the configuration and Python all have a say."""

import os
from collections.abc import Callable

from msgspec.structs import asdict

from actors.calls.limits import ROOT_LIMITS, Limits
from actors.definitions.mini_agent import ModelChoice
from orchestrator.config.settings import ModelSettings
from orchestrator.models import ProviderModel
from orchestrator.models.endpoint import APIS, parse_spec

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


def chosen_model(
    asked: str | None, own: ModelChoice, configured: ModelSettings | None, note: Note
) -> ModelChoice:
    """`asked` comes from a flag or the environment. Raises ValueError."""
    if configured is None:
        return own if asked is None else ProviderModel(asked)
    if asked is None and own is not None:
        note("The configured model does not apply: the file's Orchestrator has its own. --model beats both.")
        return own
    spec = configured.name if asked is None else asked
    (api, name), (usual_api, usual_name) = parse_spec(spec), parse_spec(configured.name)
    url, variable = configured.base_url, configured.api_key_env
    # A key goes only to the server that it was configured for, and a price only to its model.
    if api != usual_api:
        if url or variable:
            note(f"model.base_url and model.api_key_env are for {usual_api}, and do not apply to {spec}.")
        return ProviderModel(spec)
    if url and api in APIS and os.environ.get(APIS[api].url_variable, "").strip() not in ("", url):
        note(f"{APIS[api].url_variable} is set, so the configured base_url and all beside it do not apply.")
        return ProviderModel(spec)
    if variable and not os.environ.get(variable):
        raise ValueError("The variable that model.api_key_env names is not set. Put the key in it.")
    same = configured if name == usual_name else ModelSettings(spec)
    return ProviderModel(
        spec,
        base_url=url,
        api_key=os.environ[variable] if variable else None,
        window=same.window,
        max_output=same.max_output,
        price=same.price,
    )
