"""Every key of orchestrator.toml. A new setting needs only a field here."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from actors.calls.limits import Limits
from actors.model.protocol import Price
from orchestrator.app.main_agent import MAX_TURNS
from orchestrator.config.serving import Count, Seconds
from orchestrator.config.serving import ServeSettings as ServeSettings


class ModelSettings(Struct, frozen=True):
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    window: Count | None = None
    max_output: Count | None = None
    price: Price | None = None
    settings: dict[str, Any] = {}


Rules = list[str] | dict[str, bool | str]
"""Names and globs, or a table that gives each `true` or a condition in CEL."""


class PolicySettings(Struct, frozen=True):
    deny: Rules = []
    approve: Rules = []
    allow_steered: Rules = []
    indirect: dict[str, list[str]] = {}


class AgentSettings(Struct, frozen=True):
    tools: list[str] = []
    instructions: str = ""
    max_turns: Count = MAX_TURNS


class SandboxSettings(Struct, frozen=True):
    read: list[str] = []
    write: list[str] = []
    env: list[str] = []
    network: bool = False


class WorkspaceSettings(Struct, frozen=True):
    folder: str | None = None
    protect: list[str] = []
    allow_ignored: list[str] = []
    timeout: Seconds = 120
    sandbox: SandboxSettings | bool = True
    untrusted: list[str] = []
    trusted: list[str] = []


class ServerSettings(Struct, frozen=True):
    """With neither `command` nor `url`, it enables the server of that name in `.mcp.json`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    trusted: bool = False
    timeout: Seconds = 300
    start_timeout: Seconds = 60
    sources: dict[str, str] = {}
    untrusted: bool | dict[str, bool | list[str]] = True
    targets: list[str] | dict[str, list[str]] | None = None


class McpServerSettings(Struct, frozen=True):
    """For `orchestrator mcp`."""

    client_approvals: bool = False


class TracingSettings(Struct, frozen=True):
    otlp: str | None = None
    protocol: Literal["http/protobuf", "grpc"] | None = None
    service_name: str | None = None


class Config(Struct, frozen=True):
    model: ModelSettings | list[ModelSettings] | None = None  # a list is a fallback order
    skills: list[str] = []
    store: Annotated[str, Meta(min_length=1)] | None = None
    limits: Limits = field(default_factory=Limits)
    policy: PolicySettings = field(default_factory=PolicySettings)
    grants: dict[str, list[str]] = {}
    agent: AgentSettings = field(default_factory=AgentSettings)
    workspace: WorkspaceSettings = field(default_factory=WorkspaceSettings)
    mcp: dict[str, ServerSettings] = {}
    mcp_server: McpServerSettings = field(default_factory=McpServerSettings)
    tracing: TracingSettings = field(default_factory=TracingSettings)
    serve: ServeSettings = field(default_factory=ServeSettings)
