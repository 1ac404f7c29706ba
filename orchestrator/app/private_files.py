"""Keeping stores away from file tools, since they hold every run's data and the approvals."""

from collections.abc import Iterable
from pathlib import Path


class PrivateFiles:
    """A definition that reaches files has the method `keep_away_from(paths)`."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = tuple(paths)

    def add(self, paths: Iterable[Path], definitions: Iterable[object]) -> None:
        self._paths += tuple(paths)
        self.hide_from(definitions)

    def hide_from(self, definitions: Iterable[object]) -> None:
        for definition in definitions if self._paths else ():
            if keep_away_from := getattr(definition, "keep_away_from", None):
                keep_away_from(self._paths)
