"""Serving an app's entry points as an A2A agent."""

from orchestrator.a2a.server.app import A2AServer

__all__ = ["A2AServer"]
