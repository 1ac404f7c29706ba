"""The CEL library has no build for the newest Python, so CI runs these tests only on the others."""

import pytest

needs_cel = pytest.mark.cel


def cel(*values):
    return pytest.param(*values, marks=needs_cel)
