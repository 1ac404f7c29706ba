"""Who may call what: pure decisions over the registry and the operator's policy."""
