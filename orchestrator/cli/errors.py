"""What stops a command before or after its run. `main` prints the message alone."""

import traceback

from orchestrator.live.tracebacks import own_places, place

FAILED, WRONG_USAGE, NEEDS_INPUT = 1, 2, 3


class Problem(Exception):
    exit_code = FAILED


class WrongUsage(Problem):
    exit_code = WRONG_USAGE


def described(error: BaseException) -> str:
    """An exception and where in the user's code it arose."""
    places = own_places("".join(traceback.format_exception(error, chain=False)))
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        why, places = f"{type(error).__name__}: {error.msg}", places + place(error.filename, error.lineno)
    elif isinstance(error, Problem):
        why = str(error)
    else:
        why = "".join(traceback.format_exception_only(error)).strip()
    return "\n".join([why, *places])
