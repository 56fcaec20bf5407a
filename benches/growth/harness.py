"""Time and memory at three sizes, and whether they grow as the algorithm says."""

import ctypes
import math
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

MIB = 2**20
# Scattered reads that leave the cache between two sizes add up to 0.4 to a power. An algorithm of
# the wrong order adds at least a half.
SLACK = 0.5


class Solver(NamedTuple):
    """`prepare(size)` builds an input, and returns the job to time."""

    name: str
    unit: str  # what a size counts
    sizes: tuple[int, int, int]  # tiny, usual, and ten times the usual
    prepare: Callable[[int], Callable[[], object]]
    time: float  # the powers of the size that the algorithm needs
    memory: float


def resident(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(field)[1].split()[0])


def measure(job: Callable[[], object]) -> tuple[float, float]:
    """The best time in seconds, and the peak of memory beyond the input's, in MiB. Needs glibc."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS:")
    first = timeit.timeit(job, number=1)
    peak = (resident("VmHWM:") - before) / MIB
    return min([first, *timeit.repeat(job, number=1, repeat=min(int(0.3 / first), 200))]), peak


def row(solver: Solver) -> tuple[bool, str]:
    """Whether the growth from the usual size holds, and a row of the table."""
    times, peaks = zip(*(measure(solver.prepare(size)) for size in solver.sizes), strict=True)
    step = solver.sizes[2] / solver.sizes[1]
    time = math.log(times[2] / times[1], step)
    # The allocator's own noise is about a MiB.
    memory = math.log((peaks[2] + 1) / (peaks[1] + 1), step)
    cells = [
        solver.name,
        f"{', '.join(map(str, solver.sizes))} {solver.unit}",
        ", ".join(f"{float(f'{1e3 * seconds:.2g}'):g}" for seconds in times),
        f"{peaks[2]:.0f}",
        f"{time:.1f} ({solver.time:g})",
        f"{memory:.1f} ({solver.memory:g})",
    ]
    holds = time <= solver.time + SLACK and memory <= solver.memory + SLACK
    return holds, f"| {' | '.join(cells)} |"
