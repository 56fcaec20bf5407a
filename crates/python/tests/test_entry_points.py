"""What holds for every public entry point: bad input, threads, forks, layouts and pickles."""

import copy
import dataclasses
import importlib
import inspect
import multiprocessing
import pickle
import pkgutil
import random
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import calls
import numpy as np
import pytest
from spoil import UsersOwnError, must_be_refused, numeric, spoiled

import covalue as cv

LISTS = {
    module.name: importlib.import_module(f"calls.{module.name}").CALLS
    for module in pkgutil.iter_modules(calls.__path__)
}
every_call = pytest.mark.parametrize(
    "call", [pytest.param(call, id=f"{name}-{call}") for name in LISTS for call in LISTS[name]]
)
forks = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbers(result):
    """Every array and number that a result shows."""
    if dataclasses.is_dataclass(result):
        names = (field.name for field in dataclasses.fields(result))
        result = [getattr(result, name) for name in names if not name.startswith("_")]
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [array for item in result for array in numbers(item)]
    shown = isinstance(result, np.ndarray | np.number | float | int)
    return [np.asarray(result)] if shown and np.asarray(result).dtype.kind in "biufc" else []


def assert_same(found, expected, tolerance=0.0):
    for a, b in zip(numbers(found), numbers(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def in_a_fork(job):
    """What `job` sends, and how its process ended."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=job, args=(sender.send,))
    worker.start()
    sender.close()
    sent = []
    try:
        while True:
            sent.append(receiver.recv())
    except EOFError:
        worker.join()
    return sent, worker.exitcode


def watch_for_a_hang():
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(120)


def cap_memory(spare):
    import resource

    held = resource.getpagesize() * int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (held + spare, held + spare))


def fault(call, bad, patience):
    """What is wrong with the outcome of `call` when `bad` replaces some of its arguments."""
    deadline = time.monotonic() + patience

    def observer(now):
        if time.monotonic() > deadline:  # an absurd count may be legal, but it must be stoppable
            raise UsersOwnError

    try:
        with cv.progress(observer):
            result = call.run(bad.get)
    except (cv.Error, UsersOwnError):
        return None
    except BaseException as error:
        return f"raised {error!r:.200}"
    if any(must_be_refused(place, value) for place, value in bad.items()):
        return "was accepted"
    if not all(np.isfinite(array).all() for array in numbers(result)):
        return "gave an answer that is not finite"
    return None


@forks
@every_call
def test_bad_input_gets_an_answer_or_one_of_our_errors(call):
    def attack(send):
        warnings.simplefilter("ignore")
        good, start = {}, time.monotonic()
        call.run(good.setdefault)
        patience = 0.2 + 4 * (time.monotonic() - start)
        ways = [(place, *way) for place, value in good.items() for way in spoiled(value)]
        draw = random.Random(0)
        pairs = [draw.sample(ways, 2) for _ in range(len(ways) // 8)]
        cap_memory(2**31)
        for plan in [[way] for way in ways] + pairs:
            watch_for_a_hang()
            send(" and ".join(f"{place} ({how})" for place, how, _ in plan))
            send(fault(call, {place: copy.copy(bad) for place, _, bad in plan}, patience))

    sent, status = in_a_fork(attack)
    faults = [f"{plan} {what}" for plan, what in zip(sent[::2], sent[1::2], strict=False) if what]
    if status != 0:
        faults.append(f"{sent[-1:]} ended the process with status {status}")
    assert sent and not faults, "\n".join(faults)


@forks
@every_call
def test_threads_and_forked_workers_get_the_same_answer(call):
    expected = call.run()
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: call.run(), range(3)):
            assert_same(found, expected)

    def work(send):
        watch_for_a_hang()
        send(numbers(call.run()))

    sent, status = in_a_fork(work)
    assert status == 0
    assert_same(sent, expected)


def strided_and_read_only(array):
    view = np.repeat(array.T[..., ::-1], 2, axis=-1)[..., ::-2].T
    view.flags.writeable = False
    return view


@every_call
@pytest.mark.parametrize("form", [strided_and_read_only, np.asfortranarray, np.ndarray.tolist])
def test_the_layout_of_an_array_does_not_matter(call, form):
    def alter(place, value):
        return (
            form(value) if isinstance(value, np.ndarray) and numeric(value) is not None else value
        )

    assert_same(call.run(alter), call.run(), 1e-9)


@every_call
def test_our_objects_work_after_pickling(call):
    def pickled(value):
        is_ours = type(value).__module__.startswith("covalue")
        return pickle.loads(pickle.dumps(value)) if is_ours else value

    assert_same(pickled(call.run(lambda place, value: pickled(value))), call.run())


def entry_points(subject):
    """The subject's public functions, constructors and methods, as plain functions."""
    for name in subject.__all__:
        item = getattr(subject, name)
        if inspect.isfunction(item):
            yield name, item
        for member, function in inspect.getmembers(item) if inspect.isclass(item) else []:
            function = getattr(function, "__func__", function)
            is_public = not member.startswith("_") or member in ("__init__", "__call__")
            if is_public and inspect.isfunction(function):
                yield f"{name}.{member}", function


@pytest.mark.parametrize("subject", cv._SUBJECTS)
def test_every_entry_point_that_takes_arguments_is_listed(subject):
    listed = set()

    def called(function):
        if inspect.isclass(function):
            function = function.__init__
        listed.add(getattr(function, "__func__", function))

    # `hjb` has three lists, and takes nothing from the others.
    for name in ({subject, "feedback", "plan"} if subject == "hjb" else {subject}) & set(LISTS):
        for call in LISTS[name]:
            call.run(called=called)

    def is_written_for_users(function):
        arguments = set(inspect.signature(function).parameters) - {"self", "cls"}
        # A dataclass's constructor is generated, and only we hold a `native`.
        is_ours = Path(function.__code__.co_filename).is_relative_to(Path(cv.__file__).parent)
        return is_ours and arguments and "native" not in arguments

    points = entry_points(getattr(cv, subject))
    assert not [name for name, f in points if is_written_for_users(f) and f not in listed]
