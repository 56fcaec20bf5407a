"""Timing and verdicts. A case is a name and a function that yields rows."""

import re
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np


class Row(NamedTuple):
    holds: bool
    text: str


Array = np.ndarray
Rows = Iterable[Row]
Cases = Iterable[tuple[str, Callable[[], Rows]]]


def best_time(job: Callable[[], Any], budget: float = 1.0, pause: float = 0.2) -> tuple[float, Any]:
    """The best of as many runs as fit the budget, and the last result.

    A first run touches fresh memory, so it is repeated unless it took over ten times the budget.
    """
    time.sleep(pause)  # lets the previous contender's worker threads go to sleep
    times: list[float] = []
    total = 0.0
    while total < budget or (len(times) < 2 and total < 10 * budget):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return min(times), result


def faster(ours: float, peers: dict[str, float], target: float) -> Row:
    name = min(peers, key=peers.__getitem__)
    ratio, times = peers[name] / ours, f"{ours * 1e3:.4g} ms against {peers[name] * 1e3:.4g}"
    return Row(
        ratio >= target,
        f"{ratio:.1f}x {name} (target {target}x; {times})",
    )


def at_most(what: str, value: float, limit: float) -> Row:
    return Row(bool(value <= limit), f"{what} {value:.3g} (at most {limit:.3g})")


def report(cases: Cases, only: str = "") -> int:
    """Print every row, then a count. Returns the exit status."""
    short, count = [], 0
    for name, case in cases:
        if not re.search(only, name):
            continue
        try:
            rows = list(case())
        except Exception as error:
            traceback.print_exc()
            rows = [Row(False, f"{type(error).__name__}: {error}")]
        for row in rows:
            print(f"{'ok   ' if row.holds else 'SHORT'} {name:26} {row.text}", flush=True)
        count += len(rows)
        short += [f"{name}: {row.text}" for row in rows if not row.holds]
    print(f"{count - len(short)} of {count} hold" + (f"; first short: {short[0]}" if short else ""))
    return int(bool(short) or not count)
