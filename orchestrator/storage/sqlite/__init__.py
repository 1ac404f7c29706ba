"""Runs and served tasks in one SQLite file."""
