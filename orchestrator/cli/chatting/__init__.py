"""The parts of `orchestrator chat`."""
