"""A call, what travels with it, and how it ends."""
