"""A MiniAgent's model loop."""
