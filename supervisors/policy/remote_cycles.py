"""Seeing a loop that goes through agents in other processes."""

from actors.calls.remote_caller import RemoteCaller
from actors.evidence.exposure import digest
from supervisors.policy.authority import Grants
from supervisors.policy.refusal import Refusal


def mark_of(grants: Grants) -> str:
    """Two agents may each have a `search`. It is the same skill only if it also has the same `uses`."""
    return f"{grants.name}#{digest(' '.join(sorted(grants.direct))).hex()[:12]}"


def check_remote_cycle(caller: RemoteCaller, grants: Grants) -> Refusal | None:
    if grants.name not in caller.marks and mark_of(grants) not in caller.marks:
        return None
    return Refusal(
        "cycle",
        f"{grants.name!r} is already on the remote caller's path, so the call could loop for ever: "
        f"{' > '.join(caller.path)} > {grants.name}\nReturn to it with a result instead.",
    )
