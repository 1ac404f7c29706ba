"""All that an app is made from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from actors.calls.limits import Limits
from actors.definitions.mini_agent import ModelChoice
from actors.definitions.skill import Definition
from supervisors.middleware import Middleware
from supervisors.policy.policy import Policy
from supervisors.store import Store

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider


@dataclass(frozen=True, kw_only=True)
class AppSpec:
    """An `Engine` is built from one of these. Other settings take another spec, and another engine."""

    definitions: tuple[Definition, ...]
    """The skills among them are the entry points."""
    policy: Policy
    """As written in Python."""
    configured_policy: Policy | None = None
    """What orchestrator.toml adds. Both policies hold."""
    model: ModelChoice
    limits: Limits
    """What a run gets, with the defaults filled in."""
    ceiling: Limits
    """Without the defaults: what a worker holds submitted runs to."""
    store: Store | None
    private_files: tuple[Path, ...] = ()
    """What no file tool may reach, besides the files of `store`."""
    project_rules: str = ""
    """What every agent reads before its instructions."""
    middleware: tuple[Middleware, ...]
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
