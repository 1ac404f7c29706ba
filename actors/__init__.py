"""What runs: values, definitions and the MiniAgent loop. Import them from `orchestrator`."""
