"""Goals, gains by state, logit choice and constraints on a finite model."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike, NDArray

from .._arrays import Array, real
from .._errors import InputError
from .._native import mdp
from .._results import last_iterate
from ._chain import SOLVER, Chain
from ._inputs import Integers, chosen_states
from ._ranks import Part, T, together
from ._results import AverageSolution, Constrained, LogitDerivatives, LogitSolution, Solution
from ._steps import distribution, members, shaped

_LOGIT = mdp.LOGIT


class Variants:
    """The methods of `Model` beyond its three criteria."""

    __slots__ = ()
    _native: mdp.Model
    _part: Part | None
    _q_shape: tuple[int, ...]
    _shape: tuple[int, ...] | None
    _states: int

    if TYPE_CHECKING:

        def _for_caller(self, values: Array, policy: Integers) -> tuple[Array, NDArray[Any]]: ...

        def _padded(self, name: str, values: Any) -> Any: ...

    def reach(
        self,
        goal: Any,
        *,
        avoid: Any = (),
        objective: Literal["maximize", "minimize"],
        tol: float = SOLVER["tol"],
        max_sweeps: int = SOLVER["max_sweeps"],
    ) -> Solution:
        """The greatest or least chance of getting to `goal`, and a policy that has it.

        `goal` and `avoid` are lists of states, or masks. A path fails if it first enters a state in
        `avoid`, or a terminal one. Payoffs play no part. Each chance is right to a relative `tol`,
        however small it is. Raises `ConvergenceError` if `max_sweeps` sweeps do not prove that.
        """

        def solve() -> Solution:
            good, bad = (
                chosen_states(name, members(name, given, self._shape), self._states)
                for name, given in [("goal", goal), ("avoid", avoid)]
            )
            with last_iterate(self._solution):
                found = mdp.reach(
                    self._native, good, bad, objective, {"tol": tol, "max_sweeps": max_sweeps}
                )
            return self._solution(found)

        return self._together(solve)

    def solve_gains(
        self, *, tol: float = SOLVER["tol"], max_sweeps: int = SOLVER["max_sweeps"]
    ) -> Solution:
        """Each state's best long-run payoff per step, in `values`, and a policy that earns them.

        Unlike `solve_average` it takes a model whose gain depends on the first state. Raises
        `ConvergenceError` if `max_sweeps` sweeps do not meet the tolerance.
        """
        with last_iterate(self._last):
            found = mdp.gains(self._native, {"tol": tol, "max_sweeps": max_sweeps})
        return self._solution(found)

    def solve_logit(
        self,
        discount: float,
        *,
        scale: float = _LOGIT["scale"],
        features: ArrayLike | None = None,
        start: ArrayLike | None = None,
        tol: float = _LOGIT["tol"],
        max_iterations: int = _LOGIT["max_iterations"],
    ) -> LogitSolution:
        """Solves u = scale * log(sum(exp(q / scale))), as if payoffs had Gumbel shocks.

        `features` holds the derivatives of the payoffs with respect to some parameters: it is laid
        out as `q_values` are, with one more axis. The solution then has its own `derivatives`.
        `start` is a guess at the values. Raises `InputError` unless `discount` is below 1, and
        `ConvergenceError` if the values are not within `tol` after `max_iterations` Newton steps.
        """
        start = None if start is None else self._padded("start", start)
        features = None if features is None else self._by_row("features", features)
        settings: mdp.LogitSettings = {"scale": scale, "tol": tol, "max_iterations": max_iterations}
        with last_iterate(self._solution):
            found = mdp.logit(self._native, discount, features, start, settings)
        values = shaped(found["values"][: self._states], self._shape)
        chances = found["probabilities"].reshape(self._q_shape)
        logs, derivatives = found["log_probabilities"].reshape(self._q_shape), None
        if (slopes := found["derivatives"]) is not None:
            derivatives = LogitDerivatives(
                slopes["values"][: self._states].reshape(*values.shape, -1),
                slopes["probabilities"].reshape(*chances.shape, -1),
                slopes["log_probabilities"].reshape(*chances.shape, -1),
            )
        return LogitSolution(
            values, chances, logs, found["error_bound"], found["iterations"], derivatives
        )

    def solve_constrained(
        self,
        discount: float | None,
        *,
        uses: ArrayLike,
        limits: ArrayLike,
        start: ArrayLike,
        tol: float = SOLVER["tol"],
        max_sweeps: int = SOLVER["max_sweeps"],
    ) -> Constrained:
        """The best randomised policy from `start` whose expected `uses` are at most `limits`.

        `uses` is laid out as `q_values` are, with one more axis if there are several limits. They
        add up as payoffs do: with `discount`, or to their long-run mean if that is `None`. `start`
        is the first state, or its distribution.

        Raises `NoSolutionError`, with the cause "infeasible", if no policy keeps the limits, and
        `ConvergenceError` if the policy is not proved to be within `tol`.
        """
        start = self._padded("start", distribution("start", start, self._shape, self._states))
        with last_iterate(self._last):
            found = mdp.constrained(
                self._native,
                discount,
                self._by_row("uses", uses),
                limits,
                start,
                {"tol": tol, "max_sweeps": max_sweeps},
            )
        found["probabilities"] = found["probabilities"].reshape(self._q_shape)
        return Constrained(**found)

    def randomized_chain(self, probabilities: ArrayLike) -> Chain:
        """The chain under a policy with these chances of the actions, laid out as `q_values` are.

        Raises `InputError` unless those of each state's allowed actions sum to one.
        """
        columns = self._by_row("probabilities", probabilities)
        return Chain._wrap(mdp.randomized_chain(self._native, columns.ravel()), self._shape)

    def _together(self, job: Callable[[], T]) -> T:
        return together(None if self._part is None else self._part.ranks, job)

    def _solution(self, found: mdp.SolutionFields) -> Solution:
        found["values"], found["policy"] = self._for_caller(found["values"], found["policy"])
        return Solution(**found)._of(self._part)

    def _average(self, found: mdp.AverageFields) -> AverageSolution:
        found["bias"], found["policy"] = self._for_caller(found["bias"], found["policy"])
        return AverageSolution(**found)._of(self._part)

    def _last(self, found: Any) -> Solution | AverageSolution:
        """The last iterate of a method that may stop inside either kind of solve."""
        return self._average(found) if "gain" in found else self._solution(found)

    def _by_row(self, name: str, given: ArrayLike) -> Array:
        """A matrix with a row for each pair as listed, from an array laid out as `q_values` are."""
        array, axes = real(name, given), len(self._q_shape)
        fits = all(n in (-1, m) for n, m in zip(self._q_shape, array.shape, strict=False))
        if not (fits and array.size and axes <= array.ndim <= axes + 1):
            wanted = "an entry for each pair" if -1 in self._q_shape else f"shape {self._q_shape}"
            raise InputError(f"{name} has shape {array.shape}, but must begin with {wanted}")
        return array.reshape(-1, array.shape[-1] if array.ndim > axes else 1)
