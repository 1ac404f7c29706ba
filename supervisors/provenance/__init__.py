"""Where each call's knowledge came from: its sources, its claims and its conversation."""
