"""What an operator can add to the sandbox."""

import os
from collections.abc import Sequence

from msgspec import Struct

from actors.values.keywords import ChecksKeywords
from actors.values.options import require_type


class Sandbox(Struct, frozen=True, kw_only=True, metaclass=ChecksKeywords):
    """What the shell gets beyond the working folder, for `Workspace(sandbox=)`.

        Workspace(".", sandbox=Sandbox(write=["~/.cache/uv"], env=["CI"], network=True))

    Paths may start with `~`, or be relative to the working folder. Secret files within them stay hidden,
    unless they are listed themselves.
    """

    read: Sequence[str] = ()
    """More files and folders that it can read."""
    write: Sequence[str] = ()
    """More files and folders that it can change."""
    env: Sequence[str] = ()
    """The names of more environment variables that it inherits."""
    network: bool = False
    """Whether it reaches the network, this machine's own ports included."""

    def __post_init__(self) -> None:
        require_type("Sandbox(network=)", self.network, bool)
        for option in ("read", "write", "env"):
            if isinstance(given := getattr(self, option), str | os.PathLike):
                raise TypeError(f"Sandbox({option}=) takes a list: [{str(given)!r}]")
        if any("=" in name for name in self.env):
            raise ValueError("env takes only the names of variables. Set their values in the environment.")
