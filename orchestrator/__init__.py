"""An actor-based multi-agent orchestrator whose supervisor governs every delegation."""

import importlib
import typing

from orchestrator.shadowing import require_own_packages

require_own_packages()

from actors.agent import MiniAgent
from actors.call import Call
from actors.caller import RemoteCaller
from actors.claims import Claim, Kind, Verdict
from actors.context import Context, Handle
from actors.definitions import Actor, Skill, skill
from actors.encoding import to_json
from actors.limits import Limits, Restart, Usage
from actors.mailbox import Ref
from actors.model import (
    AssistantMessage,
    Message,
    Model,
    ModelError,
    ModelRequest,
    ModelResponse,
    Price,
    TokenUsage,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from actors.result import CallFailed, Err, Error, Ok, OutcomeUnknown, Pending, Refused, Result, Rule, Status
from actors.signature import Deps
from actors.support import Finding, InsufficientEvidence, Support
from actors.tools import Tool, tool
from orchestrator.app import Orchestrator
from orchestrator.main_agent import main_agent
from orchestrator.models import ProviderModel
from orchestrator.telemetry import setup_telemetry
from supervisors.events import (
    CallEnded,
    CallRestarted,
    CallStarted,
    ClaimMade,
    Event,
    InputGiven,
    InputNeeded,
    ModelEnded,
    ModelStarted,
    TextDelta,
)
from supervisors.merging import MergeConflict
from supervisors.policy import Policy
from supervisors.routes import BlockedRouteWarning
from supervisors.store import Decision, RunActive, RunInfo, StoreError
from supervisors.watching import Frame, Run

if typing.TYPE_CHECKING:
    from orchestrator.a2a.remote import RemoteAgent
    from orchestrator.mcp import MCPError, MCPServer, read_mcp_json
    from orchestrator.skillfiles import (
        FileSkill,
        SkillFiles,
        SkillFileWarning,
        SkillProblem,
        conventional_folders,
        load_skills,
    )
    from orchestrator.workspace import Workspace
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
    "RemoteAgent": "a2a.remote",
    "MCPError": "mcp",
    "MCPServer": "mcp",
    "read_mcp_json": "mcp",
    "FileSkill": "skillfiles",
    "SkillFiles": "skillfiles",
    "SkillFileWarning": "skillfiles",
    "SkillProblem": "skillfiles",
    "conventional_folders": "skillfiles",
    "load_skills": "skillfiles",
    "Workspace": "workspace",
}

__all__ = [
    "Actor",
    "AssistantMessage",
    "BlockedRouteWarning",
    "Call",
    "CallEnded",
    "CallFailed",
    "CallRestarted",
    "CallStarted",
    "Claim",
    "ClaimMade",
    "Context",
    "Decision",
    "Deps",
    "Err",
    "Error",
    "Event",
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
    "MiniAgent",
    "Model",
    "ModelEnded",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "ModelStarted",
    "Ok",
    "Orchestrator",
    "OutcomeUnknown",
    "Pending",
    "Policy",
    "Price",
    "ProviderModel",
    "Ref",
    "Refused",
    "RemoteAgent",
    "RemoteCaller",
    "Restart",
    "Result",
    "Rule",
    "Run",
    "RunActive",
    "RunInfo",
    "Skill",
    "SkillFileWarning",
    "SkillFiles",
    "SkillProblem",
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
    "to_json",
    "tool",
]
