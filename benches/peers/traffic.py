"""What the busiest rank sends, against the number of ranks. Threads stand in for them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
from score_cluster import garnet, queues


class Counting:
    """As much of mpi4py's communicator as a solve uses."""

    def __init__(self, rank, slots, barrier):
        self.rank, self.slots, self.barrier = rank, slots, barrier
        # Bytes and messages to other ranks, exchanges, and all-gathers.
        self.counts = np.zeros(4, int)

    def Get_rank(self):
        return self.rank

    def Get_size(self):
        return len(self.slots)

    def swap(self, parts, received):
        self.slots[self.rank] = parts
        self.barrier.wait()
        np.concatenate([slot[self.rank] for slot in self.slots], out=received)
        self.barrier.wait()

    def Allgather(self, own, received):
        self.counts[3] += 1
        self.swap([own] * len(self.slots), received)

    def Alltoallv(self, sent, received):
        self.counts[:3] += sent[0].nbytes, np.count_nonzero(sent[1]), 1
        self.swap(np.split(sent[0], np.cumsum(sent[1])[:-1]), received[0])


def measure(comm, prepare):
    make, discount = prepare(comm)
    model = make()

    def counted(call, *arguments):
        comm.counts[:] = 0
        return call(*arguments), comm.counts.copy()

    one, two = (counted(model.solve_horizon, periods)[1] for periods in (1, 2))
    solution, whole = counted(model.solve, discount)
    return [len(model.own_states), *(two - one), solution.sweeps, *whole]


if __name__ == "__main__":
    columns = "bytes, messages, exchanges, all-gathers"
    print(f"model, ranks, own states; a sweep's {columns}; a solve's sweeps, {columns}")
    models = {"garnet": lambda comm: garnet(comm, 160_000, 16), "queues": lambda c: queues(c, 10)}
    for name, prepare in models.items():
        for size in (2, 4, 8, 16):
            slots, barrier = [None] * size, Barrier(size)
            comms = [Counting(rank, slots, barrier) for rank in range(size)]
            with ThreadPoolExecutor(size) as pool:
                print(name, size, *np.max(list(pool.map(measure, comms, [prepare] * size)), axis=0))
