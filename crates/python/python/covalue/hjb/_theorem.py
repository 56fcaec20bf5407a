"""Theorem 2 of Bensoussan et al., *Machine Learning and Control Theory*, corrected."""

from __future__ import annotations

from dataclasses import dataclass

from .. import _native


@dataclass(frozen=True)
class Certificate:
    """What the theorem guarantees of the value's gradient `p`, in the norm `sup |p(x)| / |x|`.

    Attributes:
        growth: The bound on `|p(x)| / |x|` (equation 7.7).
        lipschitz: The bound on the derivative of `p` (7.11).
        contraction: The factor by which value-gradient iteration shrinks the error (7.20).
        iterations: The iterations from zero after which the error is at most `tol`.
        least_discount_rate: The rate above which the hypotheses hold.
    """

    growth: float
    lipschitz: float
    contraction: float
    iterations: int
    least_discount_rate: float


def certify(
    *,
    discount_rate: float,
    drift_slope: float,
    drift_curvature: float,
    cost_curvature: float,
    authority: float,
    tol: float = 1e-6,
) -> Certificate:
    """Certifies value-gradient iteration for dynamics `A(x) + B u` and cost `F(x) + u' N u / 2`.

    `A` and the gradient of `F` must vanish at zero, and `N` must be positive definite. The bounds
    are in spectral norms, and must hold at every state.

    Args:
        discount_rate: The problem's.
        drift_slope: A bound on `DA`.
        drift_curvature: `b`, with `|DA(x) - DA(y)| <= b |x - y| / (1 + |x| + |y|)`.
        cost_curvature: A bound on the Hessian of `F`.
        authority: The norm of `B inv(N) B'`.
        tol: The error for which iterations are counted.

    Raises:
        NoSolutionError: A hypothesis fails. `cause` is "discount" (7.5) or "curvature" (7.10).
    """
    return Certificate(
        **_native.hjb.certify(
            discount_rate, drift_slope, drift_curvature, cost_curvature, authority, tol
        )
    )
