"""Standard input as the input of a run."""

import os
import sys
import threading
from concurrent.futures import Future

from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import note

MAX_BYTES = 1_000_000
PATIENCE = 3


def piped_text(wait: bool) -> str | None:
    """What was piped in, if anything. Without `wait`, a terminal or a silent pipe is left alone."""
    if sys.stdin is None or (sys.stdin.isatty() and not wait):
        return None
    try:
        data = bytearray(_first_bytes(None if wait else PATIENCE))
        while data and len(data) <= MAX_BYTES and (more := os.read(0, 1 << 16)):
            data += more
    except TimeoutError:
        note(f"Standard input gave nothing in {PATIENCE} s, so it was not read. To wait for it: --input -")
        return None
    except OSError as error:
        if not wait:  # nohup leaves a descriptor that is not open for reading
            return None
        raise WrongUsage(f"Standard input cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise WrongUsage(
            f"Standard input is larger than {MAX_BYTES:,} bytes. Save it as a file, and name that in --goal."
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise WrongUsage("Standard input is not UTF-8 text. Convert it first, as with iconv.") from None
    if wait and not text.strip():
        raise WrongUsage("--input - reads standard input, which was empty.")
    return text if text.strip() else None


def _first_bytes(timeout: float | None) -> bytes:
    """In a thread, since Windows cannot wait on a pipe with a timeout."""
    first: Future[bytes] = Future()

    def read() -> None:
        try:
            first.set_result(os.read(0, 1 << 16))
        except OSError as error:
            first.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    return first.result(timeout)
