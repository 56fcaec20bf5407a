"""Drawing with matplotlib: quantities along a line, or over a plane. Names are never markup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_APART = 12
"""More entries of one kind than this share a panel."""

_PANEL = 3.6, 2.4
"""A panel's width and height, in inches."""

_LIMIT: dict[str, Any] = {"color": "tab:red", "linestyle": "--", "linewidth": 1}


@dataclass(frozen=True)
class Quantity:
    """What one panel or one axis shows. Along a line, leading axes of `values` are curves."""

    name: str
    values: NDArray[Any]
    limits: ArrayLike = ()
    """Levels that it must not cross. Infinite ones are not drawn."""
    is_held: bool = False
    """Whether each value lasts until the next."""
    band: tuple[NDArray[Any], NDArray[Any]] | None = None
    readings: NDArray[Any] | None = None
    """Drawn as dots."""
    samples: NDArray[Any] | None = None
    """Curves that are drawn faintly, behind the values."""


def numbered(symbol: str, count: int) -> list[str]:
    """The names of entries that were given none."""
    return [symbol] if count == 1 else [f"{symbol}[{i}]" for i in range(count)]


def together(name: str, entries: Sequence[Quantity]) -> Sequence[Quantity]:
    """The entries, or one quantity of them all if they are too many for a panel each."""
    if len(entries) <= _MOST_APART:
        return entries
    values, limits = zip(*((each.values, each.limits) for each in entries), strict=True)
    return [Quantity(name, np.array(values), np.unique(limits), entries[0].is_held)]


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot will show, and its panels."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: install covalue[plots]") from error
    columns = min(count, 2 if count <= 4 else 3)
    rows = -(-count // columns)
    size = np.maximum([_PANEL[0] * columns, _PANEL[1] * rows], [5, 3.2])
    figure = pyplot.figure(figsize=tuple(size), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, 1 + k) for k in range(count)]


def label(axes: Axes, across: Quantity, up: Quantity) -> None:
    """Names both axes, and draws the limits that are near enough to matter."""
    for quantity, axis, rule in (across, axes.xaxis, axes.axvline), (up, axes.yaxis, axes.axhline):
        axis.set_label_text(quantity.name, parse_math=False, usetex=False)
        low, high = axis.get_view_interval()
        for limit in np.ravel(quantity.limits):
            # A distant limit would flatten the curve.
            if abs(limit - (low + high) / 2) <= 3 * (high - low):
                rule(limit, **_LIMIT)


def along(across: Quantity, quantities: Sequence[Quantity]) -> Figure:
    """A panel for each quantity. A last value that is missing is the one before."""
    figure, every = panels(len(quantities))
    for axes, quantity in zip(every, quantities, strict=True):
        x, y = across.values, quantity.values
        if y.shape[-1] < x.shape[-1]:
            y = np.concatenate([y, y[..., -1:]], axis=-1)
        if quantity.readings is not None:
            axes.plot(x, quantity.readings, ".", color="0.5", markersize=3)
        if quantity.samples is not None:
            axes.plot(x, quantity.samples.T, color="0.5", linewidth=0.5)
        if quantity.band is not None:
            axes.fill_between(x, *quantity.band, alpha=0.25, linewidth=0)
        x, y = (part.reshape(-1, part.shape[-1]).T for part in np.broadcast_arrays(x, y))
        style = "steps-post" if quantity.is_held else "default"
        axes.plot(x, y, drawstyle=style, linewidth=1.5 if y.shape[1] < 5 else 0.7)
        label(axes, across, quantity)
    return figure


def over(coordinates: Sequence[Quantity], quantities: Sequence[Quantity]) -> Figure:
    """A panel for each quantity, whose values have an axis for each of one or two coordinates."""
    if len(coordinates) == 1:
        return along(coordinates[0], quantities)
    (across, up), (figure, every) = coordinates, panels(len(quantities))
    for axes, quantity in zip(every, quantities, strict=True):
        colours = np.ma.masked_invalid(quantity.values.T)
        mesh = axes.pcolormesh(across.values, up.values, colours, shading="nearest")
        figure.colorbar(mesh, ax=axes)
        axes.set_title(quantity.name, parse_math=False, usetex=False, fontsize="medium")
        label(axes, across, up)
    return figure


def over_states(quantities: Sequence[Quantity], first: str | None = None) -> Figure:
    """Arrays shaped as a finite model's states. Axes past the second are cut at their middle."""
    shape = quantities[0].values.shape
    names = [first] if first else []
    names += numbered("state", len(shape) - len(names))
    cut = tuple(slice(None) if k < 2 else size // 2 for k, size in enumerate(shape))
    coordinates = [Quantity(n, np.arange(size)) for n, size in zip(names, shape[:2], strict=False)]
    return over(coordinates, [Quantity(q.name, q.values[cut], (), q.is_held) for q in quantities])


def agreement(observed: NDArray[Any], predicted: NDArray[Any], names: Sequence[str]) -> Figure:
    """Each column of predictions against its observations."""
    figure, every = panels(len(names))
    for axes, x, y, name in zip(every, observed.T, predicted.T, names, strict=True):
        axes.plot(x, y, ".", markersize=3)
        axes.axline((x.mean(), x.mean()), slope=1, color="0.5", linewidth=1)
        label(axes, Quantity(name, x), Quantity("predicted", y))
    return figure


def confusion(observed: NDArray[Any], predicted: NDArray[Any]) -> Figure:
    """How many rows of each class were given each label."""
    classes, places = np.unique(np.r_[observed, predicted], return_inverse=True)
    counts, ticks = np.zeros((len(classes), len(classes))), np.arange(len(classes))
    np.add.at(counts, tuple(places.reshape(2, -1)), 1)
    coordinates = Quantity("class", ticks), Quantity("predicted", ticks)
    figure = over(coordinates, [Quantity("rows", counts)])
    for axis in figure.axes[0].xaxis, figure.axes[0].yaxis:
        axis.set_ticks(ticks, [str(each) for each in classes], parse_math=False, usetex=False)
    return figure
