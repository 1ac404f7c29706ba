"""Random programs that are retried, replayed and forked once they have ended. See docs/simulation.md."""
