"""What a person changed in a call before it ran."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from actors.values.ids import Path


class Edit(NamedTuple):
    path: Path
    arguments: Mapping[str, Any]  # only those that were changed, as JSON data
