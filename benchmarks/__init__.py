"""What a delegation costs, here and in other frameworks. See docs/benchmarks.md."""
