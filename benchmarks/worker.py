"""One side of a timing, in a process of its own. It also runs on the peers' Python 3.10.

A case is a function of a folder and options. It returns the work to time, or nothing if it only
prepares files. The work returns its answer, or a function that gets it off the clock.
"""

import importlib
import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np


def serve(case: str, folder: str, options: str) -> None:
    """Sets up and runs once; then runs again for each line of input, and reports."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print
    module, name = case.rsplit(".", 1)
    set_up = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    work = set_up(Path(folder), **json.loads(options))
    for request in sys.stdin if work else ():
        start = time.perf_counter()
        answer = work()
        seconds = time.perf_counter() - start
        if request.strip():
            np.save(request.strip(), answer() if callable(answer) else answer)
        del answer
        print(json.dumps([seconds, _peak_gibibytes()]), file=replies)


def _peak_gibibytes() -> float:
    # Not `getrusage` for this process, which also counts the one that started it.
    own = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return max(int(own), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 2**20


if __name__ == "__main__":
    serve(*sys.argv[1:])
