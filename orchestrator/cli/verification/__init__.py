"""The parts of `orchestrator verify`: which files it takes, how it judges them, and what it prints."""
