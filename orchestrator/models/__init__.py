"""Real models: every provider that pydantic-ai knows, and servers that speak one of their APIs."""

from orchestrator.models.provider import ProviderModel

__all__ = ["ProviderModel"]
