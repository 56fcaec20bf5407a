"""Splitting, of section 6.2 of Bensoussan et al., *Machine Learning and Control Theory*."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array, real
from .._errors import InputError
from ._problem import Box, expect, last_iterate

Variant: TypeAlias = Literal["repaired", "sequential", "printed"]


@dataclass(frozen=True, eq=False)
class SplittingSolution:
    """`values` at the nodes, none further than `error_bound` from the upwind scheme's solution."""

    values: Array
    error_bound: float
    iterations: int


class Transport:
    """The linear equation `discount_rate * v - gradient(v) @ velocity = source`, on a grid.

    The grid is uniform, from one corner of `region` to the other, and has the shape of `source`.
    `velocity` has one more axis, the last, for its components. Derivatives are upwind differences,
    and zero where the flow leaves the grid.

    The variants are "printed" (6.14 and 6.15, which diverge on fine grids), "repaired" (which
    contracts for every discount rate) and "sequential" (which uses each line solve at once).
    """

    def __init__(
        self, region: Box, velocity: ArrayLike, source: ArrayLike, *, discount_rate: float
    ) -> None:
        velocity, source = real("velocity", velocity), real("source", source)
        self._shape, expected = source.shape, (*source.shape, source.ndim)
        if velocity.shape != expected:
            raise InputError(f"velocity has shape {velocity.shape}, but must have shape {expected}")
        box = expect("region", region, Box)._region()
        self._native = _native.hjb.Transport(
            box, self._shape, discount_rate, velocity.ravel(), source.ravel()
        )

    def _solution(self, fields: Any) -> SplittingSolution:
        return SplittingSolution(fields[0].reshape(self._shape), *fields[1:])

    def solve(
        self, variant: Variant = "repaired", *, tol: float = 1e-8, max_iterations: int = 100_000
    ) -> SplittingSolution:
        """Iterates until the error bound is at most `tol` times the largest value.

        Raises:
            ConvergenceError: It diverged or ran out of iterations. `last` is the last iterate.
        """
        with last_iterate(self._solution):
            return self._solution(self._native.solve(variant, tol, max_iterations))

    def steps(self, variant: Variant = "repaired") -> Iterator[SplittingSolution]:
        """Each iterate from zero, without end."""
        steps = self._native.steps(variant)
        while True:
            yield self._solution(steps.step())
