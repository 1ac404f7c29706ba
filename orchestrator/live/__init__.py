"""A run's invocation tree in the terminal: `result = await watch(run)`."""

from orchestrator.live.watching import watch

__all__ = ["watch"]
