"""Runs as they are read back: stored, followed or drawn, without their code."""
