"""What another process has used, as Linux tells it."""

import ctypes
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond. /proc counts only in hundredths of a second."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(f"The process {pid} has ended.")
    return time.clock_gettime(clock.value)


def resident_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0])
