"""Time and peak memory of a whole command."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# A child starts out with its parent's peak memory, so a small process stands between them.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([time.perf_counter() - start, used.ru_utime + used.ru_stime, round(peak)]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int


def cost(store: Path, *arguments: object, repeats: int = 1) -> Cost:
    """That of the run with the median time."""
    command = [sys.executable, "-m", "lmlang", *map(str, arguments), "--store", str(store)]
    costs = []
    for _ in range(repeats):
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *command], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])
        costs.append(Cost(*json.loads(done.stdout)))
    return sorted(costs)[repeats // 2]
