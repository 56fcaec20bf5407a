"""Objectives, and single runs on them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _checks, _native
from .._arrays import Array, real
from .._errors import InputError
from .._results import Result
from .._trace import check_signature, trace
from ._wrapper import Wrapper

_DESCENT = _native.sgd.DESCENT

# A quadratic's matrices are dense and its covariance is factored, so its size is limited.
_LARGEST_QUADRATIC = 4096


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """The iterates of one run: a row of `points` for each of `steps`."""

    steps: NDArray[np.int64]
    points: Array

    @property
    def final(self) -> Array:
        """The last iterate."""
        last: Array = self.points[-1]
        return last


class Objective(Wrapper[_native.sgd.Objective]):
    """A function to minimise that is the mean of `loss(x, z)` over a random z.

    Means are exact over data, and over Gaussian noise when the loss is a polynomial in it of degree
    up to three (for the covariance, its gradient must be affine in z as well). Other means are
    estimated from 65,536 fixed draws.

    Args:
        loss: Written with NumPy, and traced. It returns a scalar.
        dimension: The length of x.
        data: z is a random row of this array. For a tuple of arrays, such as features and targets,
            `loss` takes x and then a row of each.
        noise: Without data, z is this many standard Gaussian numbers.
        batch_size: How many z, drawn with replacement, each stochastic gradient averages.

    Raises:
        InputError: if `loss` cannot be traced or returns no scalar, or the data are not finite.
            The methods raise it too, at an x of the wrong length or where the loss is not finite.
    """

    def __init__(
        self,
        loss: Callable[..., Any],
        dimension: int,
        *,
        data: ArrayLike | tuple[ArrayLike, ...] | None = None,
        noise: int | None = None,
        batch_size: int = 1,
    ) -> None:
        if (data is None) == (noise is None):
            raise InputError("give either data or noise")
        dimension, rows = _checks.size("dimension", dimension, 1), None
        if data is None:
            size = _checks.size("noise", noise, 0)
        else:
            rows, loss = _joined(data if isinstance(data, tuple) else (data,), loss)
            size = rows.shape[1]
        traced = trace(loss, dimension, size, name="loss", shape=(), points=[None, rows])
        self._native = _native.sgd.Objective.traced(traced.native, rows, batch_size)

    @classmethod
    def least_squares(
        cls, features: ArrayLike, targets: ArrayLike, *, ridge: float = 0.0, batch_size: int = 1
    ) -> Self:
        """The mean of (a @ x - y)**2 / 2, plus `ridge` |x|**2 / 2.

        a is a row of `features`, and y its entry of `targets`. A stochastic gradient averages
        `batch_size` rows. Lengths that differ, or entries that are not finite, raise `InputError`.
        """
        return cls._linear(False, features, real("targets", targets), ridge, batch_size)

    @classmethod
    def logistic(
        cls, features: ArrayLike, labels: ArrayLike, *, ridge: float = 0.0, batch_size: int = 1
    ) -> Self:
        """Logistic regression's mean loss, with arguments and errors as for `least_squares`.

        Each of `labels` is 1, or else 0 or -1.
        """
        return cls._linear(True, features, real("labels", labels), ridge, batch_size)

    @classmethod
    def _linear(cls, logistic: bool, features: Any, y: Array, ridge: float, batch: int) -> Self:
        rows = real("features", features)
        rows = rows[:, None] if rows.ndim == 1 else rows
        y = y[:, 0] if y.shape[1:] == (1,) else y
        return cls._of(_native.sgd.Objective.linear(logistic, rows, y, ridge, batch))

    @classmethod
    def quadratic(
        cls,
        hessian: ArrayLike,
        noise_covariance: ArrayLike,
        *,
        minimizer: ArrayLike | None = None,
        batch_size: int = 1,
    ) -> Self:
        """(x - minimizer) @ hessian @ (x - minimizer) / 2, with constant Gaussian gradient noise.

        A scalar or a vector stands for a diagonal matrix. The minimiser is zero by default. A
        stochastic gradient has covariance `noise_covariance` / `batch_size`.

        Raises:
            InputError: if a matrix is not symmetric, or the covariance is not semidefinite.
        """
        given = [real("hessian", hessian), real("noise_covariance", noise_covariance)]
        best = real("minimizer", 0.0 if minimizer is None else minimizer)
        size = max(len(np.atleast_1d(array)) for array in (*given, best))
        if size > _LARGEST_QUADRATIC:
            limit = f"but can have at most {_LARGEST_QUADRATIC}: write a larger one as a loss"
            raise InputError(f"the quadratic has {size} entries, {limit}")
        a, sigma, best = (np.full(size, v) if v.ndim == 0 else v for v in (*given, best))
        a, sigma = (np.diag(v) if v.ndim == 1 else v for v in (a, sigma))
        return cls._of(_native.sgd.Objective.quadratic(a, best, sigma, batch_size))

    @property
    def dimension(self) -> int:
        """The number of parameters."""
        return self._native.dimension()

    def value(self, x: ArrayLike) -> float:
        """f(x), the mean of the loss."""
        return self._native.evaluate(x)[0]

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient of f at `x`."""
        return self._native.evaluate(x)[1]

    def noise_covariance(self, x: ArrayLike) -> Array:
        """The covariance of the stochastic gradient of one batch at `x`."""
        return self._native.noise(x, False)

    def noise_root(self, x: ArrayLike) -> Array:
        """The symmetric square root of `noise_covariance`, which may be singular."""
        return self._native.noise(x, True)

    def gradient_descent(
        self, x0: ArrayLike, rates: ArrayLike, *, records: int = _DESCENT["records"]
    ) -> Trajectory:
        """From `x0`, a step against the exact gradient for each of `rates`.

        It keeps `records` evenly spaced iterates, and raises `ConvergenceError` if they blow up.
        """
        return self._descend(x0, rates, False, {"records": records})

    def sgd(
        self,
        x0: ArrayLike,
        rates: ArrayLike,
        *,
        seed: int = _DESCENT["seed"],
        records: int = _DESCENT["records"],
    ) -> Trajectory:
        """As `gradient_descent`, with stochastic gradients that are drawn from `seed`."""
        return self._descend(x0, rates, True, {"records": records, "seed": seed})

    def _descend(
        self,
        x0: ArrayLike,
        rates: ArrayLike,
        stochastic: bool,
        settings: _native.sgd.DescentSettings,
    ) -> Trajectory:
        if real("rates", rates).ndim == 0:
            raise InputError("rates is one number, but must have one a step: [rate] * steps")
        steps, points = self._native.descend(x0, rates, stochastic, settings)
        return Trajectory(np.array(steps, np.int64), points)

    def __repr__(self) -> str:
        return f"Objective(dimension={self.dimension}, batch_size={self._native.batch_size()})"


def _joined(data: tuple[Any, ...], loss: Callable[..., Any]) -> tuple[Array, Callable[..., Any]]:
    """The arrays side by side, and `loss` as a function of x and one such row."""
    check_signature(loss, "loss", 1 + len(data))
    arrays = [np.atleast_1d(real("data", array)) for array in data]
    if len(lengths := {len(array) for array in arrays}) != 1:
        raise InputError(f"data has arrays of lengths {sorted(lengths)}, but needs one length")
    shapes = [array.shape[1:] for array in arrays]
    sizes = [math.prod(shape) for shape in shapes]

    def of_row(x: Any, row: Any) -> Any:
        parts = zip(np.split(row, np.cumsum(sizes)[:-1]), shapes, strict=True)
        return loss(x, *(part.reshape(shape)[()] for part, shape in parts))

    columns = [a.reshape(len(a), size) for a, size in zip(arrays, sizes, strict=True)]
    return columns[0] if len(columns) == 1 else np.hstack(columns), of_row
