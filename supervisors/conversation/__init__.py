"""Conversations that outlast a run: their stored log, and the turns that add to it."""
