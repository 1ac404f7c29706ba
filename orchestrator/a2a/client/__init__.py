"""Delegating to another A2A agent."""
