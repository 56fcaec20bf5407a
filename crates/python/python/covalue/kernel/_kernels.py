"""Ridge regression in a kernel's space of functions."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Array
from .._estimator import RandomState
from ._base import Classification, Regression
from ._fitted import Fitted


@dataclass(frozen=True)
class Part:
    """One of the kernels in a fitted sum of products."""

    term: int
    """Which term of the sum it is a factor of."""
    weight: float
    """What multiplies that term."""
    kernel: str
    length_scale: Array
    period: Array
    """Each input's, which is infinite if it has none."""


class _Kernel(Fitted):
    def __init__(
        self,
        kernel: str = "auto",
        length_scale: str | ArrayLike = "auto",
        ridge: str | ArrayLike = "auto",
        fit_intercept: bool = True,
        centers: str | int | ArrayLike | None = "auto",
        random_state: RandomState = None,
        *,
        degree: int = 3,
        offset: float = 1.0,
        period: ArrayLike | None = None,
        gradient_weight: str | float = "auto",
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.centers = centers
        self.random_state = random_state
        self.degree = degree
        self.offset = offset
        self.period = period
        self.gradient_weight = gradient_weight

    def _learner(self, x: Array) -> _native.kernel.Learner:
        return _native.kernel.Learner.for_kernel(self, self._seed())

    @property
    def parts_(self) -> list[Part]:
        """The factors of each term of the fitted kernel. A plain kernel has one."""
        return [
            Part(
                part["term"],
                part["weight"],
                part["kernel"],
                np.array(part["length_scale"]),
                np.array(part["period"]),
            )
            for part in self._fitted().parts()
        ]

    @property
    def kernel_(self) -> str:
        """The kernel that was given or chosen."""
        terms = groupby(self.parts_, lambda part: part.term)
        return " + ".join(" * ".join(part.kernel for part in parts) for _, parts in terms)

    @property
    def period_(self) -> Array:
        """Each input's period, or infinity. Of several, it is the shortest."""
        return np.asarray(np.min([part.period for part in self.parts_], axis=0))

    @property
    def length_scale_(self) -> Array:
        """Each input's length scale, in the data's units. That of an ignored input is infinite.

        A sum or a product has a row for each of `parts_`.
        """
        scales = np.array([part.length_scale for part in self.parts_])
        return scales[0] if len(scales) == 1 else scales

    @property
    def centers_(self) -> Array:
        """The centres, one in each row."""
        return np.asarray(self._fitted().centers())

    @property
    def dual_coef_(self) -> Array:
        """The coefficient of each of `centers_`, and then those of any fitted gradients."""
        return np.asarray(self._per_output(self._fitted().coefficients()))


class KernelRidge(Regression, _Kernel):
    """Kernel ridge regression that chooses its own kernel, length scales, ridge and size.

    The exact fit solves `(K + ridge I) c = y`. The defaults need no scaling of the data.

    Parameters
    ----------
    kernel
        "rbf" (`exp(-|x - y|^2 / (2 length_scale^2))`, also called "gaussian"), "matern12",
        "matern32", "matern52", "laplacian", "polynomial", "linear" or "periodic", or a sum of
        products such as "linear + periodic * rbf". "auto" takes the best of "rbf", "matern32" and
        "laplacian", or "rbf" if `length_scale` is given.
    length_scale
        A number or one per input, in the data's units. "shared" takes the multiple of each
        column's spread that has the least leave-one-out error. "auto" goes on to tune each input's
        own where that is clearly better.
    ridge
        A number, candidates to choose from by leave-one-out, or "auto".
    fit_intercept
        Whether the model has a constant that is not penalised.
    centers
        `None` for the exact fit, a number of Nystrom centres, or the centres as rows. "auto" is
        exact up to 10,000 observations, and then takes as many as the kernel needs, up to 8,000.
    random_state
        Decides the subsample and the centres of large data. `None` is seed zero.
    degree, offset
        Those of the polynomial kernel, `(x . y / length_scale^2 + offset)^degree`.
    period
        That of the periodic kernel: one, or one per input. `np.inf` makes an input not periodic.
        `None` learns them.
    gradient_weight
        Multiplies the squared errors of any gradients given to `fit`. "auto" scales each input's
        derivatives to the size of the values.
    """


class KernelRidgeClassifier(Classification, _Kernel):
    """Classification by kernel ridge regression. The parameters are those of `KernelRidge`."""
