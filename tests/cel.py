"""The CEL library has no build for the newest Python."""

import sys

import pytest

needs_cel = pytest.mark.skipif(sys.version_info >= (3, 15), reason="cel-expr-python has no wheel for it")


def cel(*values):
    return pytest.param(*values, marks=needs_cel)
