"""What `orchestrator check` finds in a registry and its policy."""
