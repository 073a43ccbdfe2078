"""A contender's side of taking turns. It needs only the standard library, since PyTorch has its own environment."""

import json
import re
import resource
import sys
import time
from pathlib import Path


def run(jobs):
    """The command line names one of `jobs` and gives its arguments as JSON."""
    jobs[sys.argv[1]](**json.loads(sys.argv[2]))


def _peak_bytes():
    """On Linux, `ru_maxrss` starts from the peak of the parent, which may have built a model."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(re.search(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[1])


def answer(**values):
    print("ANSWER", json.dumps({"peak": _peak_bytes(), **values}), flush=True)


def timed(work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def take_turns(work, details=dict):
    """Warm up, then time `work` once for each line of input. It must wait for its device before it returns."""
    work()
    work()
    answer()
    for line in sys.stdin:
        answer(**details() if line.strip() == "details" else {"seconds": timed(work)[0]})
