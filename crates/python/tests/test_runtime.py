"""What every long call shares: Ctrl-C, progress, threads, forks and memory."""

import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import covalue as cv


def endless():
    """Iteration 7.29 on an equation that has no real root."""
    cv.riccati.Iteration.fixed_point(0, 1, -2, 1, start=0.3, shift=1).solve(max_iterations=10**8)


def script(source):
    done = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_ctrl_c_stops_a_call_that_let_another_thread_run():
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless()


def test_an_observer_sees_progress_and_can_stop_it():
    def observer(now):
        raise StopIteration(now)

    with pytest.raises(StopIteration) as caught, cv.progress(observer):
        endless()
    assert caught.value.value.total == 10**8 and caught.value.value.done > 0


def test_results_and_errors_pickle():
    assert np.array_equal(
        pickle.loads(pickle.dumps(cv.riccati.care(1, 1, 0, 1))).poles.round(9), [-1]
    )
    with pytest.raises(cv.NoSolutionError) as caught:
        cv.riccati.care(1, 0, 1, 1)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.cause) == (str(caught.value), "not_stabilizable")


def test_only_numpy_is_imported():
    source = "import sys, covalue as cv; cv.riccati.care(1, 1, 1, 1); print(*sys.modules)"
    assert not {"pandas", "scipy", "sklearn"} & set(script(source).split())


LARGE = """
import os, numpy as np, covalue as cv
def plant(n):
    A = np.random.default_rng(0).standard_normal((n, n))
    A *= 1.2 / n**0.5
    return A, A[:, : n // 3].copy(), np.eye(n), np.eye(n // 3)
cv.riccati.care(*plant(300))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_gets_the_same_answer():
    script(
        LARGE
        + """
X = cv.riccati.dare(*plant(300)).X
if os.fork() == 0:
    os._exit(not np.array_equal(cv.riccati.dare(*plant(300)).X, X))
assert os.wait()[1] == 0
"""
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("equation", ["care", "dare"])
def test_a_thousand_states_need_at_most_sixteen_matrices(equation):
    printed = script(
        LARGE
        + f"""
def held(name):
    return 1024 * int(open("/proc/self/status").read().split(name)[1].split()[0])
problem = plant(1000)
before = held("VmRSS:")
print(cv.riccati.{equation}(*problem).residual, (held("VmHWM:") - before) / 8e6)
"""
    )
    residual, matrices = map(float, printed.split())
    assert residual < 1e-13 and matrices <= 16
