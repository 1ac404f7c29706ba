"""A page that names a target, here and under agent-framework's FIDES. See docs/comparison.md.

A framework's module has `SETUPS`, a list of descriptions, and `run(scene, index)`.
"""
