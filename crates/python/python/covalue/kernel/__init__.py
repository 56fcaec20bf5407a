"""Kernel and parametric regression that tunes itself, as scikit-learn estimators.

Each minimises `sum(w * (f(x) - y) ** 2) + ridge * norm(f) ** 2`: over a kernel's space of functions
(`KernelRidge`), or over combinations of features (`FeatureRidge`).
"""

from ._base import Diagnostics
from ._features import FeatureRidge, FeatureRidgeClassifier
from ._kernels import KernelRidge, KernelRidgeClassifier, Part

__all__ = [
    "Diagnostics",
    "FeatureRidge",
    "FeatureRidgeClassifier",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Part",
]
