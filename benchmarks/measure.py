"""What a command costs, in a process of its own."""

import os
import resource
import shlex
import subprocess
import sys
import time


def measured(command, **options) -> tuple[float, resource.struct_rusage]:
    """Its seconds on the clock, and what it used. Linux gives the peak memory, `ru_maxrss`, in KiB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, **options)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {shlex.join(map(str, command))}")
    return time.perf_counter() - began, usage
