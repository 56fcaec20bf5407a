"""Splitting, of section 6.2 of Bensoussan et al., *Machine Learning and Control Theory*."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._checks import expect
from .._errors import InputError
from .._results import Result, last_iterate
from ._problem import Box

Method: TypeAlias = Literal["sweeping", "repaired", "sequential", "printed"]

_SPLITTING = _native.hjb.SPLITTING


@dataclass(frozen=True, eq=False, repr=False)
class SplittingSolution(Result):
    """`values` at the nodes, none further than `error_bound` from the upwind scheme's solution."""

    values: Array
    error_bound: float
    iterations: int


class Transport:
    """The linear equation `discount_rate * v - gradient(v) @ velocity = source`, on a grid.

    The grid is uniform, from one corner of `region` to the other, and has the shape of `source`.
    `velocity` has one more axis, the last, for its components. Derivatives are upwind differences,
    and zero where the flow leaves the grid.

    The methods are "printed" (6.14 and 6.15, which diverge on fine grids), "repaired" (which
    contracts for every discount rate), "sequential" (which uses each direction's solve at once)
    and "sweeping" (which uses each line's at once, and is the quickest).

    Raises:
        InputError: The shapes do not agree, an axis has one node, an entry is not finite, or
            `discount_rate` is not positive.
    """

    def __init__(
        self, region: Box, velocity: ArrayLike, source: ArrayLike, *, discount_rate: float
    ) -> None:
        velocity, source = real("velocity", velocity).copy(), real("source", source).copy()
        self._shape, expected = source.shape, (*source.shape, source.ndim)
        if velocity.shape != expected:
            raise InputError(f"velocity has shape {velocity.shape}, but must have shape {expected}")
        box = expect("region", region, Box)._region()
        self._native = _native.hjb.Transport(
            box, self._shape, discount_rate, velocity.ravel(), source.ravel()
        )
        self._arguments = region, velocity, source, discount_rate

    def __getstate__(self) -> Any:
        return self._arguments

    def __setstate__(self, state: Any) -> None:
        Transport.__init__(self, *state[:3], discount_rate=state[3])

    def __repr__(self) -> str:
        return f"Transport(shape={self._shape}, discount_rate={self._arguments[3]})"

    def _solution(self, found: _native.hjb.SplittingFields) -> SplittingSolution:
        found["values"] = found["values"].reshape(self._shape)
        return SplittingSolution(**found)

    def solve(
        self,
        method: Method = _SPLITTING["method"],
        *,
        tol: float = _SPLITTING["tol"],
        max_iterations: int = _SPLITTING["max_iterations"],
    ) -> SplittingSolution:
        """Iterates `method` until the error bound is at most `tol` times the largest value.

        Raises:
            ConvergenceError: It diverged or ran out of `max_iterations`. `last` is its iterate.
        """
        settings: _native.hjb.SplittingSettings = {
            "method": method,
            "tol": tol,
            "max_iterations": max_iterations,
        }
        with last_iterate(self._solution):
            return self._solution(self._native.solve(settings))

    def steps(self, method: Method = "repaired") -> Iterator[SplittingSolution]:
        """Each iterate of `method` from zero, without end. Those that diverge become infinite."""
        steps = self._native.steps(method)
        while True:
            yield self._solution(steps.step())
