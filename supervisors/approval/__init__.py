"""Waiting for a person: approvals, questions, and suspending a run in which nothing else moves."""
