"""What decides: admission, budgets, lifetimes and events. Import them from `orchestrator`."""
