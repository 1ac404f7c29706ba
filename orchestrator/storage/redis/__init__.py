"""Runs and served tasks in Redis or Valkey."""
