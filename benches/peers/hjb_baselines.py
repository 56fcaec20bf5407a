"""What a user would do instead: one open-loop problem per state with IPOPT, or a grid in Numba."""

import warnings

import casadi as ca
import numba
import numpy as np
from harness import Array
from hjb_problems import Problem
from scipy.linalg import solve_continuous_are

warnings.filterwarnings("ignore", category=FutureWarning, module="casadi")


def symbolic(p: Problem) -> tuple[ca.SX, ca.SX, ca.SX, ca.SX]:
    """The state, control, dynamics and cost as CasADi expressions."""
    x, u = ca.SX.sym("x", len(p.region)), ca.SX.sym("u", p.controls)
    xs, us = (np.fromiter(ca.vertsplit(v), object) for v in (x, u))
    return x, u, ca.vertcat(*p.dynamics(xs, us)), p.cost(xs, us)


def lqr(p: Problem) -> tuple[Array, Array]:
    """The Riccati solution and gain of the linearisation at the origin."""
    x, u, g, f = symbolic(p)
    parts = ca.Function(
        "parts",
        [x, u],
        [ca.jacobian(g, x), ca.jacobian(g, u), ca.hessian(f, x)[0], ca.hessian(f, u)[0]],
    )
    A, B, Q, R = (part.full() for part in parts(0, 0))
    P = solve_continuous_are(A - p.discount_rate / 2 * np.eye(len(A)), B, (Q + Q.T) / 2, R)
    return P, np.linalg.solve(R, B.T @ P)


class OpenLoop:
    """Degree-3 Radau collocation on a graded mesh, with the Riccati quadratic as terminal cost."""

    def __init__(self, p: Problem, intervals: int) -> None:
        nodes = ca.collocation_points(3, "radau")
        C, _, weights = (v.full() for v in ca.collocation_coeff(nodes))
        edges = p.horizon * np.linspace(0, 1, intervals + 1) ** 2.5
        h, d = np.diff(edges), len(p.region)
        self.times = (edges[:-1, None] + np.outer(h, nodes)).ravel()
        n = self.times.size
        x, u, g, f = symbolic(p)
        x0, X, U = ca.SX.sym("x0", d), ca.SX.sym("X", d, n), ca.SX.sym("U", p.controls, n)
        G, F = ca.Function("stage", [x, u], [g, f]).map(n)(X, U)
        Z = ca.horzcat(x0, X)
        defects = [
            ca.vec(Z[:, 3 * i : 3 * i + 4] @ C - h[i] * G[:, 3 * i : 3 * i + 3])
            for i in range(intervals)
        ]
        cost = F @ (np.outer(h, weights).ravel() * np.exp(-p.discount_rate * self.times))
        cost += 0.5 * np.exp(-p.discount_rate * p.horizon) * ca.bilin(lqr(p)[0], X[:, -1], X[:, -1])
        options = {
            "print_time": 0,
            "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-9, "max_iter": 200},
        }
        self.solver = ca.nlpsol(
            "ocp",
            "ipopt",
            {"x": ca.veccat(X, U), "p": x0, "f": cost, "g": ca.vertcat(*defects)},
            options,
        )
        self.bound = np.r_[np.full(d * n, np.inf), np.full(p.controls * n, p.control_limit)]

    def solve(self, x0: Array, detour: float = 0.0) -> float:
        """The cost of a local optimum, or infinity."""
        path = np.exp(-self.times)[:, None] * (x0 + 2 * self.times[:, None] * detour)
        guess = np.r_[path.ravel(), np.zeros(self.bound.size - path.size)]
        result = self.solver(x0=guess, p=x0, lbx=-self.bound, ubx=self.bound, lbg=0, ubg=0)
        return float(result["f"]) if self.solver.stats()["success"] else np.inf


@numba.njit(inline="always")
def lookup(V: Array, angle: float, speed: float) -> float:
    n = V.shape[0]
    a, b = (angle + np.pi) / (2 * np.pi) * n, min(max((speed + 4) / 8 * (n - 1), 0.0), n - 1.000001)
    i, j = int(np.floor(a)), int(b)
    s, t, i, k = a - i, b - j, i % n, (i + 1) % n
    return (1 - s) * ((1 - t) * V[i, j] + t * V[i, j + 1]) + s * (
        (1 - t) * V[k, j] + t * V[k, j + 1]
    )


@numba.njit
def pendulum_grid(n: int) -> Array:
    """Semi-Lagrangian Gauss-Seidel sweeps. At n = 201 its law has a mean gap of 0.15%."""
    V, dt, change, sweep = np.zeros((n, n)), 0.1, np.inf, 0
    keep = np.exp(-0.1 * dt)
    while change >= 1e-4:
        change, sweep = 0.0, sweep + 1
        for row in range(n):
            i = row if sweep & 1 else n - 1 - row
            angle = -np.pi + 2 * np.pi * i / n
            for column in range(n):
                j = column if sweep & 2 else n - 1 - column
                speed, best = -4 + 8 * j / (n - 1), np.inf
                s, c = np.sin(angle + dt / 2 * speed), np.cos(angle + dt / 2 * speed)
                for k in range(11):
                    u = 0.1 * k - 0.5
                    mid = speed + dt / 2 * (s - 0.1 * speed + u)
                    cost = dt * np.sqrt(keep) * (1 - c + 0.05 * mid**2 + 0.5 * u * u)
                    best = min(
                        best,
                        cost + keep * lookup(V, angle + dt * mid, speed + dt * (s - 0.1 * mid + u)),
                    )
                change, V[i, j] = max(change, abs(best - V[i, j])), best
    return V
