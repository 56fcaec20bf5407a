"""Ridge regression on features."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._arrays import Array
from .._estimator import RandomState
from .._trace import trace
from ._base import Classification, Regression
from ._fitted import Fitted


class _Features(Fitted):
    def __init__(
        self,
        features: str | Callable[[Any], Any] = "polynomial",
        ridge: str | ArrayLike = "auto",
        fit_intercept: bool = True,
        random_state: RandomState = None,
        *,
        degree: int = 2,
        n_components: int = 500,
        kernel: str = "rbf",
        length_scale: str | ArrayLike = "auto",
        gradient_weight: str | float = "auto",
    ) -> None:
        self.features = features
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.degree = degree
        self.n_components = n_components
        self.kernel = kernel
        self.length_scale = length_scale
        self.gradient_weight = gradient_weight

    def _learner(self, x: Array) -> _native.kernel.Learner:
        own = self.features
        traced = (
            trace(own, x.shape[1], name="features", points=[x]).native if callable(own) else None
        )
        return _native.kernel.Learner.for_features(self, self._seed(), traced)

    @property
    def coef_(self) -> Array:
        """The coefficient of each feature: (features,), or (outputs, features)."""
        return np.asarray(self._per_output(self._fitted().coefficients())).T

    def _monomials(self) -> _native.kernel.MonomialFields:
        found = self._fitted().monomials()
        if found is None:
            raise AttributeError("only polynomial features have powers_, mean_ and scale_")
        return found

    @property
    def powers_(self) -> NDArray[np.int64]:
        """A row per monomial, which is `prod(((x - mean_) / scale_) ** row)`."""
        return np.array(self._monomials()["exponents"], np.int64)

    @property
    def mean_(self) -> Array:
        """What is subtracted from each input before the monomials are formed."""
        return np.array(self._monomials()["origin"])

    @property
    def scale_(self) -> Array:
        """What each input is then divided by: its deviation, or infinity if it is constant."""
        return np.array(self._monomials()["scales"])


class FeatureRidge(Regression, _Features):
    """Ridge regression on features, in memory that does not grow with the number of rows.

    Parameters
    ----------
    features
        "polynomial": the monomials of the standardised inputs, by rising degree. "fourier": random
        Fourier features. Or a function from one row to a sequence of features, written with NumPy,
        such as `lambda x: [x[0], np.sin(x[1])]`. It is traced once, not called for each row.
    ridge
        The factor on the sum of the squared coefficients: a number, candidates to choose from by
        leave-one-out, or "auto".
    fit_intercept
        Whether the model has a constant that is not penalised.
    random_state
        Decides the Fourier features, and the subsample of large data. `None` is seed zero.
    degree
        The highest total degree of the monomials.
    n_components, kernel, length_scale
        The number of Fourier features, and the kernel that they approximate: "rbf", a Matern one or
        "laplacian", with a length scale as in `KernelRidge`.
    gradient_weight
        As in `KernelRidge`.
    """


class FeatureRidgeClassifier(Classification, _Features):
    """Classification by ridge regression on features, with the parameters of `FeatureRidge`."""
