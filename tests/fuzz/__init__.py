"""Whatever we parse or decode ourselves gives a clear error or the right value.

The examples are few and fixed. For a hundred times as many, from a seed of your choice:

    FUZZ_SCALE=100 FUZZ_SEED=7 pytest tests/fuzz --timeout 0

No test reads a clock. The large inputs are of a size at which a quadratic reading would take many minutes.
"""
