"""A caller's simulator, as the native module calls it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from .._trace import check_signature
from ._inputs import flags

Step = Callable[..., tuple[Any, ...]]
Simulator = Callable[[Array, Array, NDArray[np.uint64]], "_native.mdp.Stepped"]


def _flat(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    if type(value) is np.ndarray and value.dtype == np.float64 and value.shape == shape:
        return value.ravel()
    array = real(f"the simulator's {name}", value)
    if array.ndim and array.squeeze().shape != tuple(n for n in shape if n != 1):
        raise InputError(f"the simulator's {name} have shape {array.shape}, but must have {shape}")
    return array.ravel() if array.ndim else np.full(shape, array).ravel()


def adapted(step: Step, state: tuple[int, ...], choose: Callable[[Array, Array], Any]) -> Simulator:
    """`step` on flat arrays. `choose` gives its arguments between x and rng."""
    # Setting a generator's state is ten times quicker than seeding a new one.
    bits = np.random.SFC64(0)
    rng, blank = np.random.Generator(bits), bits.state

    def call(states: Array, actions: Array, noise: NDArray[np.uint64]) -> _native.mdp.Stepped:
        blank["state"]["state"] = noise
        bits.state = blank
        x = states.reshape(-1, *state)
        result = step(x, *choose(x, actions), rng)
        if not isinstance(result, tuple | list) or len(result) not in (2, 3):
            raise InputError("step must return (next, payoffs) or (next, payoffs, terminated)")
        batch = x.shape[:1]
        ended = (
            flags("terminations", _flat("terminations", result[2], batch)) if result[2:] else None
        )
        return {
            "next": _flat("next states", result[0], x.shape),
            "payoffs": _flat("payoffs", result[1], batch),
            "terminated": ended,
            # The generator's last word counts its draws.
            "has_drawn": bool(bits.state["state"]["state"][3] != noise[3]),
        }

    return call


def chain(step: Step, state: tuple[int, ...], policy: Callable[[Array], Any] | None) -> Simulator:
    """`step` under `policy`, if it has one."""
    check_signature(step, "step", 2 if policy is None else 3, "; with a policy it takes an action")
    if policy is not None:
        check_signature(policy, "policy", 1)
    return adapted(step, state, lambda x, _: () if policy is None else (policy(x),))
