"""Which exceptions leave it open whether an effect happened."""

from actors.calls.result import OutcomeUnknown

# Clients name their errors alike, and none of their libraries need be loaded to tell.
_NO_REPLY = (
    *("Timeout", "DeadlineExceeded", "ConnectionResetError", "ConnectionAbortedError", "Disconnected"),
    *("IncompleteRead", "ReadError", "ProtocolError"),
)
_NEVER_SENT = "ConnectTimeout", "ConnectionTimeout", "PoolTimeout", "LocalProtocolError"


def leaves_doubt(error: BaseException) -> bool:
    """Whether an effect that raised this may have happened all the same, as when no reply came in time."""
    chain = [error]
    for each in chain:
        behind = each.__cause__, each.__context__, *each.args, *getattr(each, "exceptions", ())
        chain += (cause for cause in behind if isinstance(cause, Exception) and cause not in chain)
    if any(isinstance(each, OutcomeUnknown) for each in chain):
        return True
    names = " ".join(cls.__name__ for each in chain for cls in type(each).__mro__)
    return any(word in names for word in _NO_REPLY) and not any(word in names for word in _NEVER_SENT)
