"""The evidence for a law: its report, and its simulated paths."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .. import _native
from .._arrays import Array
from .._results import Result, table
from . import _pictures
from ._problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Tally:
    """The fates of the tested states under one law, without those that are infeasible.

    Attributes:
        stabilized: Paths that came to rest at a finite cost, stayed near the equilibrium under
            noise, or reached a finite horizon.
        drifting: Paths that did not, but whose cost is finite.
        lost: Paths that blew up, left the model's domain, or had an infinite cost.
        mean_cost: The mean cost, or reward. It is infinite if any path is lost.
        standard_error: That of the mean, over the states and the noise.
    """

    stabilized: int
    drifting: int
    lost: int
    mean_cost: float
    standard_error: float | None = None


@dataclass(frozen=True)
class Gap:
    """Quantiles of `cost / optimal cost - 1`, in which a lost path is infinite.

    Attributes:
        basis: What stood for the optimal cost. "plans": the cheapest of several plans and other
            laws. "estimate": what one more step of policy iteration would save or, without noise,
            what another law does. "hindsight": plans that know the noise, and pay for that by the
            martingale of the law's value. "unknown": nothing, and the quantiles are infinite.
        plans: The number of states whose plans were used.
        bound: The most that the mean gap can be, if it is from hindsight and the problem is convex.
        standard_error: The standard error of that bound.
    """

    median: float
    p90: float
    p99: float
    basis: str = "estimate"
    plans: int = 0
    bound: float | None = None
    standard_error: float | None = None


@dataclass(frozen=True)
class Breach:
    """How well a law kept one limit. It counts as kept within 0.1% of its scale.

    Attributes:
        limit: A constraint, a bound of a state, or a final constraint.
        worst: The most by which any path broke it, in its own units, or zero.
        scale: Half its range over the region.
    """

    limit: str
    worst: float
    scale: float


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The evidence for a law, by simulation from states that played no part in finding it.

    States are listed as rows, each followed by its parameters if there are any.

    Attributes:
        method: How the law was found.
        size: About the bytes to which its C compiles, tables and code, in `double`.
        states: The number of states tested.
        law: How the law did.
        lqr: How the linearisation's LQR did, clipped to the bounds, if there is one.
        cost_ratio: The geometric mean of the law's cost over the LQR's, where both keep the
            limits at a finite cost.
        gap: The gap to optimal on the problem's own cost, as fractions.
        value_error: The mean relative difference between the value and the simulated cost, on the
            states that are held, if any. Under noise it is the root mean square.
        equilibrium_attracts: Whether the optimal law draws nearby states to an equilibrium. If not,
            drift is expected.
        lost_states: The tested states that the law lost.
        drifting_states: Those from which it drifted.
        breaching_states: Those from which it broke a limit, and which are not infeasible.
        infeasible_states: Those from which neither it nor any plan kept the limits.
        breaches: The worst breach of each limit, from the states that are not infeasible.
        warnings: What the user of the law must know. Usually there is nothing.
        smoothed: Whether the law was trained on the cost plus a small square, because the cost is
            linear in a control or flat at the equilibrium.
    """

    method: str
    states: int
    law: Tally
    lqr: Tally | None
    cost_ratio: float | None
    gap: Gap
    value_error: float | None
    equilibrium_attracts: bool
    lost_states: Array
    drifting_states: Array
    breaching_states: Array
    infeasible_states: Array
    warnings: tuple[str, ...]
    breaches: tuple[Breach, ...] = ()
    smoothed: bool = False
    size: int = 0
    _text: str = field(default="")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        def row(name: str, tally: Tally) -> tuple[object, ...]:
            return name, tally.stabilized, tally.drifting, tally.lost, tally.mean_cost

        laws = [row(self.method, self.law), *([row("lqr", self.lqr)] if self.lqr else [])]
        gaps = [f"{gap:.3%}" for gap in (self.gap.median, self.gap.p90, self.gap.p99)]
        limits = [(each.limit, each.worst, each.scale) for each in self.breaches]
        tables = [
            table(laws, ["law", "stabilised", "drifting", "lost", "mean cost"]),
            table([(self.gap.basis, *gaps)], ["gap, against", "median", "90%", "99%"]),
            table(limits, ["limit", "worst breach", "scale"]),
            table([("infeasible states", len(self.infeasible_states)), ("bytes of C", self.size)]),
            table([(warning,) for warning in self.warnings], ["warnings"]),
        ]
        return "".join(tables)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Reports that were pickled before there were limits list no states that break them.
        none = state["lost_states"][:0]
        self.__dict__.update({"breaching_states": none, "infeasible_states": none, **state})


def report(found: _native.hjb.ReportFields) -> Report:
    """The report of these native fields."""
    parts: dict[str, Any] = {
        **found,
        "law": Tally(**found["law"]),
        "lqr": None if found["lqr"] is None else Tally(**found["lqr"]),
        "gap": Gap(**found["gap"]),
        "breaches": tuple(Breach(**each) for each in found["breaches"]),
        "warnings": tuple(found["warnings"]),
    }
    return Report(**parts)


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory(Result):
    """Closed-loop paths. From rows of states, all but `times` gain a first axis for the path.

    Attributes:
        times: From zero to the horizon.
        states: A row for each time. Periodic states are not wrapped.
        controls: A row for each time.
        cost: The discounted cost or reward, with the final one if the problem's horizon is reached.
        breach: The worst breach of a limit, as a share of its scale.
    """

    times: Array
    states: Array
    controls: Array
    cost: Array
    breach: Array | float = 0.0
    _problem: Problem | None = field(default=None, repr=False)

    def plot(self, plane: _pictures.Plane | None = None) -> Figure:
        """Draws each state and control in time, with its bounds.

        `plane` gives two states, by index or by name, to draw against each other instead. Where
        constraints on those two alone are broken, it is shaded.
        """
        return _pictures.paths(self, plane)
