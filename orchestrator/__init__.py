"""An actor-based multi-agent orchestrator whose supervisor governs every delegation."""

import importlib
import typing

from orchestrator.name_clash import require_own_packages

require_own_packages()

from actors.calls.call import Call
from actors.calls.limits import Limits, Restart, Usage
from actors.calls.mailbox import Ref
from actors.calls.remote_caller import RemoteCaller
from actors.calls.result import (
    CallFailed,
    Err,
    Error,
    InsufficientEvidence,
    Ok,
    OutcomeUnknown,
    Pending,
    Refused,
    Result,
    Rule,
    Status,
)
from actors.definitions.context import Context, Handle
from actors.definitions.mini_agent import MiniAgent, Spawn
from actors.definitions.skill import Actor, Skill, skill
from actors.definitions.tool import Tool, tool
from actors.evidence.claims import Citation, Claim, Kind, Verdict
from actors.evidence.support import Finding, Support
from actors.model.documents import text_of
from actors.model.messages import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage
from actors.model.protocol import (
    Model,
    ModelError,
    ModelRequest,
    ModelResponse,
    Price,
    ReplyStream,
    TokenUsage,
    ToolSpec,
)
from actors.values.encoding import to_json
from actors.values.file import File
from actors.values.signature import Deps
from orchestrator.app.main_agent import main_agent
from orchestrator.app.orchestrator import Orchestrator
from orchestrator.models import ProviderModel
from orchestrator.runs.costs import Costs, Spend
from orchestrator.runs.inbox import PendingItem
from orchestrator.telemetry import setup_telemetry
from supervisors.events import (
    CallEdited,
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Compacted,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
    ModelStarted,
    ModelWaiting,
    ReasoningDelta,
    TextDelta,
)
from supervisors.execution.merge import MergeConflict
from supervisors.middleware import CallInfo, Middleware
from supervisors.policy.policy import Policy
from supervisors.policy.routes import BlockedRouteWarning
from supervisors.replay.divergence import Divergence, Replay
from supervisors.run import Frame, Run
from supervisors.store import ConversationInfo, Decision, RunActive, RunInfo, StoreError

if typing.TYPE_CHECKING:
    from orchestrator.a2a.client.remote_agent import RemoteAgent
    from orchestrator.mcp import MCPError, MCPServer, read_mcp_json
    from orchestrator.skillfiles import (
        FileSkill,
        SkillFiles,
        SkillFileWarning,
        SkillProblem,
        conventional_folders,
        load_skills,
    )
    from orchestrator.workspace import Sandbox, Workspace
else:

    def __getattr__(name):
        # A program pays only for the outside systems that it uses. And importing orchestrator.a2a sets a
        # variable for the A2A SDK, which other programs should not get.
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
        return getattr(importlib.import_module(f"orchestrator.{_ON_FIRST_USE[name]}"), name)

    def __dir__():
        return __all__


_ON_FIRST_USE = {
    "RemoteAgent": "a2a.client.remote_agent",
    "MCPError": "mcp",
    "MCPServer": "mcp",
    "read_mcp_json": "mcp",
    "FileSkill": "skillfiles",
    "SkillFiles": "skillfiles",
    "SkillFileWarning": "skillfiles",
    "SkillProblem": "skillfiles",
    "conventional_folders": "skillfiles",
    "load_skills": "skillfiles",
    "Sandbox": "workspace",
    "Workspace": "workspace",
}

__all__ = [
    "Actor",
    "AssistantMessage",
    "BlockedRouteWarning",
    "Call",
    "CallEdited",
    "CallEnded",
    "CallFailed",
    "CallInfo",
    "CallRestarted",
    "CallStarted",
    "Citation",
    "Claim",
    "ClaimMade",
    "Compacted",
    "Context",
    "ConversationInfo",
    "Costs",
    "Decision",
    "Deps",
    "Divergence",
    "Err",
    "Error",
    "Event",
    "File",
    "FileSkill",
    "Finding",
    "Frame",
    "Handle",
    "InputGiven",
    "InputNeeded",
    "InsufficientEvidence",
    "Kind",
    "Limits",
    "MCPError",
    "MCPServer",
    "MergeConflict",
    "Message",
    "Middleware",
    "MiniAgent",
    "Model",
    "ModelEnded",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "ModelStarted",
    "ModelWaiting",
    "Ok",
    "Orchestrator",
    "OutcomeUnknown",
    "Pending",
    "PendingItem",
    "Policy",
    "Price",
    "ProviderModel",
    "ReasoningDelta",
    "Ref",
    "Refused",
    "RemoteAgent",
    "RemoteCaller",
    "Replay",
    "ReplyStream",
    "Restart",
    "Result",
    "Rule",
    "Run",
    "RunActive",
    "RunInfo",
    "Sandbox",
    "Skill",
    "SkillFileWarning",
    "SkillFiles",
    "SkillProblem",
    "Spawn",
    "Spend",
    "Status",
    "StoreError",
    "Support",
    "TextDelta",
    "TokenUsage",
    "Tool",
    "ToolCall",
    "ToolMessage",
    "ToolSpec",
    "Usage",
    "UserMessage",
    "Verdict",
    "Workspace",
    "conventional_folders",
    "load_skills",
    "main_agent",
    "read_mcp_json",
    "setup_telemetry",
    "skill",
    "text_of",
    "to_json",
    "tool",
]
