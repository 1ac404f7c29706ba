"""The keys of orchestrator.toml's [serve] table."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from actors.values.keywords import ChecksKeywords

Count = Annotated[int, Meta(gt=0)]
Seconds = Annotated[float, Meta(gt=0)]


class ServeSettings(Struct, frozen=True, kw_only=True, metaclass=ChecksKeywords):
    """The settings of an `A2AServer`. Its keywords are the keys of `[serve]` in orchestrator.toml."""

    name: str = "skill-orchestrator"
    description: str = "Runs skills under a supervisor."
    version: str = "1.0.0"
    """Of the service. The protocol's version is stated apart, on each interface."""
    url: str | None = None
    """Where callers reach the service. By default, wherever they fetched its card."""

    issuer: str | None = None
    audience: str | None = None
    subjects: list[str] = []
    """Those of the issuer's subjects who may call."""
    claims: dict[str, Any] = {}
    """What the issuer's tokens must hold. A list gives alternatives."""
    anyone: bool = False
    """Let in whoever has a token from the issuer."""
    approvers: list[str] = []
    operators: list[str] = []
    """Those who see every owner's runs in the console, and may decide, cancel and retry them."""
    push_allow: list[str] = []

    max_body: Count = 2**20
    max_running: Count = 64
    max_open_requests: Count = 256
    requests_per_second: Count = 100
    read_timeout: Seconds = 30
    """For a request's headers to arrive, and again for its body."""
    expire_after: Seconds | None = None
    """When a task that has ended is deleted, with its run. By default, never."""
    drain: Annotated[float, Meta(ge=0)] = 20
    """What effects in flight get to finish when the server stops."""
