"""Which models and settings an app gets, when flags, the configuration and Python all have a say."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from actors.definitions.mini_agent import ModelChoice, each_model
from actors.model.protocol import Model
from orchestrator.config.precedence import Note
from orchestrator.config.settings import ModelSettings
from orchestrator.mcp.config import expand
from orchestrator.models import ProviderModel
from orchestrator.models.endpoint import APIS, parse_spec


def chosen_model(
    asked: str | None,
    settings: Mapping[str, Any],
    own: ModelChoice,
    configured: ModelSettings | list[ModelSettings] | None,
    note: Note,
) -> ModelChoice:
    """`asked` and `settings` come from flags or the environment. Raises ValueError."""
    entries = [configured] if isinstance(configured, ModelSettings) else configured or []
    models: Sequence[Model | str]
    if asked is not None:
        models = [_asked_for(spec.strip(), entries, note) for spec in asked.split(",")]
    elif own is not None:
        if entries:
            note(
                "The configured model does not apply: the file's Orchestrator has its own. "
                "--model beats both."
            )
        models = each_model(own)
    else:
        models = [_configured(entry.name, entry, note) for entry in entries]
    if settings and not models:
        raise ValueError(
            "--setting needs a model. Pass --model PROVIDER:NAME, or set model in orchestrator.toml."
        )
    if settings:
        models = [_with_settings(model, settings) for model in models]
    return models[0] if len(models) == 1 else tuple(models) or None


def _asked_for(spec: str, entries: list[ModelSettings], note: Note) -> ProviderModel:
    """A key and settings go only to the provider that they were configured for."""
    wanted = parse_spec(spec)
    same_provider = [entry for entry in entries if parse_spec(entry.name)[0] == wanted[0]]
    same_model = [entry for entry in same_provider if parse_spec(entry.name) == wanted]
    if same_provider:
        return _configured(spec, (same_model or same_provider)[0], note)
    if len(entries) == 1:
        usual = parse_spec(entries[0].name)[0]
        if entries[0].base_url or entries[0].api_key_env:
            note(f"model.base_url and model.api_key_env are for {usual}, and do not apply to {spec}.")
        if entries[0].settings:
            note(f"model.settings are for {usual}, and do not apply to {spec}.")
    elif entries:
        note(f"No configured model has the provider of {spec}, so nothing under model applies to it.")
    return ProviderModel(spec)


def _configured(spec: str, entry: ModelSettings, note: Note) -> ProviderModel:
    api, url, variable = parse_spec(spec)[0], entry.base_url, entry.api_key_env
    if url and api in APIS and os.environ.get(APIS[api].url_variable, "").strip() not in ("", url):
        note(f"{APIS[api].url_variable} is set, so the configured base_url and all beside it do not apply.")
        return ProviderModel(spec)
    if variable and not os.environ.get(variable):
        raise ValueError("The variable that model.api_key_env names is not set. Put the key in it.")
    # Sizes and a price hold only for the model that they were written for.
    same = entry if parse_spec(spec) == parse_spec(entry.name) else ModelSettings(spec)
    return ProviderModel(
        spec,
        base_url=url,
        api_key=os.environ[variable] if variable else None,
        window=same.window,
        max_output=same.max_output,
        price=same.price,
        settings=_with_headers_expanded(entry.settings),
    )


def _with_headers_expanded(settings: dict[str, Any]) -> dict[str, Any]:
    if not (headers := settings.get("extra_headers")):
        return settings
    try:
        expanded = {name: expand(value, os.environ, {}, Path.cwd()) for name, value in headers.items()}
    except ValueError as error:
        raise ValueError(f"model.settings.extra_headers: {error}.") from None
    return settings | {"extra_headers": expanded}


def _with_settings(model: Model | str, settings: Mapping[str, Any]) -> ProviderModel:
    model = ProviderModel(model) if isinstance(model, str) else model
    if not isinstance(model, ProviderModel):
        raise ValueError(f"--setting is for a provider's model, and the file's is a {type(model).__name__}.")
    model.settings = {**model.settings, **settings}
    return model
