"""Writes a model down pair by pair."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._arrays import real
from .._errors import InputError
from . import _inputs
from ._model import Model


class Builder:
    """Collects the pairs of a model with `states` states, in any order. `build` checks them."""

    def __init__(self, states: int) -> None:
        if not hasattr(states, "__index__") or not 0 < operator.index(states) < 2**32 - 1:
            raise InputError(f"states is {states!r}, but must be a count from 1 to 2**32 - 2")
        self._size = operator.index(states)
        self._kind: str | None = None
        self._pairs: list[tuple[int, Any, float, int]] = []
        self._outcomes: list[tuple[int, float]] = []

    def __repr__(self) -> str:
        return f"Builder(states={self._size}, pairs={len(self._pairs)})"

    def add(
        self,
        state: int,
        action: Any,
        outcomes: Mapping[int, float] | Iterable[tuple[int, float]],
        *,
        reward: float | None = None,
        cost: float | None = None,
    ) -> "Builder":
        """Adds a pair, with its next states and their probabilities. Repeated ones add up.

        Give every pair a `reward`, or every pair a `cost`; otherwise it raises `InputError`.
        """
        kind, payoff = _inputs.objective(reward, cost)
        if self._kind not in (None, kind):
            raise InputError(f"state {state}, action {action!r} mixes rewards with costs")
        try:
            items = outcomes.items() if isinstance(outcomes, Mapping) else outcomes
            self._outcomes += [(following, p) for following, p in items]
        except (TypeError, ValueError) as error:
            form = "(next state, probability)"
            raise InputError(f"state {state}, action {action!r} must list {form}") from error
        self._kind = kind
        self._pairs.append((state, action, payoff, len(self._outcomes)))
        return self

    def build(self, *, terminal: Any = None) -> Model:
        """The model. The states in `terminal` need no pairs.

        Raises `InputError`, which names the state and the action, if a pair has a fault.
        """
        if self._kind is None:
            raise InputError("the builder has no pairs")
        states, actions, payoffs, ends = zip(*self._pairs, strict=True)
        following = _inputs.whole("the next states", [outcome[0] for outcome in self._outcomes])
        probabilities = real("the probabilities", [outcome[1] for outcome in self._outcomes], 1)
        matrix = _inputs.Matrix(self._size, probabilities, (np.array([0, *ends]), following))
        given = _inputs.flat_payoffs(self._kind, real(self._kind, payoffs, 1))
        return Model._of(matrix, states, actions, given, terminal)
