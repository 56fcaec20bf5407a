"""One decision process on MPI ranks, beside the same solver in one process.

Run as a script, this file is one rank.
"""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import mdp_models
import numpy as np
from harness import at_most, faster

import covalue as cv


def garnet(comm, states=2_000_000, blocks=8):
    """Random rows, so that every rank reads most states. Each makes only its own rows."""
    rank, ranks = (comm.Get_rank(), comm.Get_size()) if comm else (0, 1)
    own, pairs = range(rank * blocks // ranks, (rank + 1) * blocks // ranks), 4 * states // blocks
    streams = [np.random.default_rng(block) for block in own]
    after = np.concatenate([g.integers(states, size=(pairs, 8), dtype=np.int32) for g in streams])
    rewards = np.concatenate([1 + g.random(pairs) for g in streams])
    owners = (own[0] * pairs + np.arange(rewards.size)) // 4
    m = mdp_models.pack(states, owners, rewards, after, 1 / 8, 0.99)
    return partial(cv.mdp.Model.from_pairs, m.P, m.s, m.a, rewards=m.r, comm=comm), m.beta


def queues(comm, size=18):
    """Five queues in series, and a spare server to assign, written as a step."""
    rates = np.array([0.9, 1, 1, 1, 1, 1, 1.5]) / 7.4

    def step(s, a, w):
        served = [((w[0] == i + 1) | (w[0] == 6) & (a[0] == i)) & (s[i] > 0) for i in range(5)]
        arrived = [w[0] == 0, *served]
        after = [np.minimum(s[i] + arrived[i] - served[i], size - 1) for i in range(5)]
        return after, 1 + sum((1 + i / 4) * s[i] for i in range(5)), cv.take(rates, w[0])

    sizes = dict(states=(size,) * 5, actions=5, events=7)
    return partial(cv.mdp.Model.from_step, step, **sizes, objective="minimize", comm=comm), 0.98


MODELS = {"garnet": garnet, "queues": queues}


def launch(name, ranks):
    """The seconds, the most that a rank's memory grew, and a sample of the values."""
    launcher = [Path(sys.prefix) / "bin/mpiexec", "-n", str(ranks)] if ranks > 1 else []
    environment = os.environ | {"RAYON_NUM_THREADS": "1" if ranks > 1 else "2"}
    command = [*launcher, sys.executable, __file__, name, str(ranks)]
    return json.loads(subprocess.check_output(command, env=environment, timeout=900))


def race(name):
    alone, two, four = (launch(name, ranks) for ranks in (1, 2, 4))
    difference = abs(np.divide([two["values"], four["values"]], alone["values"]) - 1).max()
    yield at_most("relative difference on 2 and 4 ranks", difference, 2.1e-6)
    yield faster(two["seconds"], {"one process with two threads": alone["seconds"]}, 0.7)
    share = four["memory"] / alone["memory"]
    yield at_most("memory of one rank in four, over that of one process", share, 0.35)


def cases(seed):
    for name in MODELS:
        yield f"cluster {name}", partial(race, name)


def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def run(name, comm):
    before, (make, discount) = peak(), MODELS[name](comm)
    if comm:
        comm.barrier()
    start = time.perf_counter()
    solution = make().solve(discount)
    seconds, grown = time.perf_counter() - start, peak() - before
    memory, values = max(comm.allgather(grown)) if comm else grown, solution.gather().values
    if not comm or comm.rank == 0:
        sample = values.ravel()[::997].tolist()
        print(json.dumps({"seconds": seconds, "memory": memory, "values": sample}))


if __name__ == "__main__":
    world = None
    if sys.argv[2] != "1":
        from mpi4py.MPI import COMM_WORLD as world
    run(sys.argv[1], world)
