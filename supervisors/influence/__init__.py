"""Keeping text that outsiders wrote from choosing where the user's effects go."""
