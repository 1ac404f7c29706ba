"""What a caller in another process brings along. It can narrow a run, and grants nothing."""

from msgspec import Struct
from msgspec.structs import replace

from actors.calls.limits import Limits
from actors.values.ids import Path
from actors.values.keywords import ChecksKeywords

AUTHOR = ("the remote caller",)
"""The author of every constraint that a remote caller sends, whichever author it claims."""


class RemoteCaller(Struct, frozen=True, omit_defaults=True, metaclass=ChecksKeywords):
    """What arrives with a call from an agent in another process. It narrows a run and grants nothing.

    `path` is the caller's chain of calls, and `limits` is what remains to the last of them. `skills`
    identifies the skills on that path, to tell them from others of the same name; without it, names are
    compared. `root_goal` and `goal` come only from a peer that trusts this one. `influenced` says that a
    model which had read untrusted text is behind the call. `untrusted` says that the calling code had read
    some and may be passing it on, so a model that receives the arguments is influenced.
    """

    path: Path = ()
    skills: tuple[str, ...] | None = None
    constraints: tuple[str, ...] = ()
    limits: Limits = Limits()
    root_goal: str = ""
    goal: str = ""
    traceparent: str | None = None
    influenced: bool = False
    untrusted: bool = False

    @property
    def speaks_for_user(self) -> bool:
        """Whether its arguments, goal and constraints count as the user's own words."""
        return not (self.influenced or self.untrusted)

    @property
    def marks(self) -> tuple[str, ...]:
        """What identifies the callers when cycles are checked: `skills`, or else `path`."""
        return self.path if self.skills is None else self.skills

    def tighten(self, limits: Limits) -> Limits:
        """The receiver's limits, with depth counted from the top of the remote path."""
        if self is NOBODY:
            return limits
        theirs = self.limits
        if theirs.max_depth is not None and self.path:
            theirs = replace(theirs, max_depth=theirs.max_depth + len(self.path) - 1)
        return limits.tightened_by(theirs)


NOBODY = RemoteCaller()
