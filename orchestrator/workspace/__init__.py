"""The built-in tools: files within one folder, the shell, and skills' scripts."""

from orchestrator.workspace.sandbox.settings import Sandbox
from orchestrator.workspace.tools import TOOL_NAMES, Workspace, WorkspaceTool

__all__ = ["TOOL_NAMES", "Sandbox", "Workspace", "WorkspaceTool"]
