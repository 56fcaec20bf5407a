"""What every long call shares: Ctrl-C, progress, threads, forks and memory."""

import errno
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


CAPPED = """
import resource, numpy as np, covalue as cv
def cap(spare):
    held = resource.getpagesize() * int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (held + spare, held + spare))
def attempt(job):
    try:
        job()
        print("answered")
    except cv.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("size", "message"), [(10_000, "operations"), (2000, "memory")])
def test_a_trace_too_large_for_memory_is_refused(size, message):
    job = f"cv.sgd.Objective(lambda x, z: np.outer(x, x).sum(), {size}, noise=1)"
    assert message in script(CAPPED + f"cap(250 << 20); attempt(lambda: {job})")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("spare", [30, 100, 200, 300])
def test_no_thread_aborts_for_want_of_a_buffer(spare):
    source = f"""
import os; os.environ["RAYON_NUM_THREADS"] = "8"
solve, identity = cv.riccati.care, np.eye(200)
cap({spare} << 20)
attempt(lambda: solve(-identity, identity, identity, identity))
"""
    printed = script(CAPPED + source)
    assert "answered" in printed or "memory" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how stacks are mapped")
def test_one_thread_works_if_no_other_can_start():
    script(f"import os; os.environ['RUST_MIN_STACK'] = str(2**60)\n{LARGE}{LARGE}")


@pytest.mark.parametrize(
    "job",
    [
        "cv.sgd.simulate(lambda x: -x, 1, [0], horizon=1, steps=10**8)",
        "cv.mdp.q_learning(gymnasium.make('FrozenLake-v1'), 0.9, steps=10**9)",
    ],
)
def test_a_daemon_thread_does_not_abort_the_exit(job):
    script(f"""
import threading, gymnasium, covalue as cv
busy = threading.Event()
def work():
    with cv.progress(lambda now: busy.set()):
        {job}
threading.Thread(target=work, daemon=True).start()
assert busy.wait(60)
""")


def test_the_limit_on_memory_can_be_set():
    default, identity = cv.memory_limit(), np.eye(300)
    cv.set_memory_limit(1e6)
    try:
        with pytest.raises(cv.InputError, match=r"limit is 0\.001 GiB"):
            cv.riccati.care(-identity, identity, identity, identity)
    finally:
        cv.set_memory_limit(None)
    assert 10**8 < cv.memory_limit() == default < 2**50
    for bad in (0, -1, np.nan, "1 GB"):
        with pytest.raises(cv.InputError, match="number of bytes"):
            cv.set_memory_limit(bad)


@pytest.mark.parametrize(("name", "number"), [("absent/law", errno.ENOENT), ("", errno.EISDIR)])
def test_a_file_error_is_like_the_systems_own(name, number, tmp_path):
    problem = cv.hjb.Problem(
        lambda x, u: u, lambda x, u: x @ x + u @ u, controls=1, region=cv.hjb.Box(-1, 1)
    )
    with pytest.raises(cv.FileError) as caught:
        cv.hjb.solve(problem, method="lqr").save(tmp_path / name)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.errno, error.filename) == (number, str(tmp_path / name))
        assert str(error).startswith(f"{tmp_path / name}: {error.strerror}")
