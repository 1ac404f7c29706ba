"""The keys of orchestrator.toml's [serve] table."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]


class ServeSettings(Struct, frozen=True, kw_only=True):
    name: str = "skill-orchestrator"
    description: str = "Runs skills under a supervisor."
    version: str = "1.0.0"
    """Of the service. The protocol's version is stated apart, on each interface."""
    url: str | None = None
    """Where callers reach the service. By default, wherever they fetched its card."""

    issuer: str | None = None
    audience: str | None = None
    approvers: list[str] = []
    push_allow: list[str] = []

    max_body: Count = 2**20
    max_running: Count = 64
    max_open_requests: Count = 256
    requests_per_second: Count = 100
    expire_after: Seconds = 7 * 24 * 3600
    drain: Annotated[float, Meta(ge=0)] = 20
