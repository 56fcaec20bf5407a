"""NumPy's functions of whole arrays, written without asking a symbol for its truth or its value."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ._recording import refusal
from ._symbol import FUNCTIONS, RULES, Symbol, matmul, plain, symbolic, where


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    return np.frompyfunc(RULES["where"], 3, 1)(plain(condition), plain(then), plain(otherwise))


def _select(condlist: Any, choicelist: Any, default: Any = 0.0) -> Any:
    cases = reversed(list(zip(condlist, choicelist, strict=True)))
    return reduce(lambda rest, case: _where(case[0], case[1], rest), cases, default)


def _piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    conditions = condlist if isinstance(condlist, list | tuple) else [condlist]
    pieces = [piece(x) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else 0.0
    return _select(conditions[::-1], pieces[::-1], default)


def _nan_to_num(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    ends = [largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return _select([x != x, x == np.inf, x == -np.inf], [nan, *ends], x)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots, values = np.asarray(xp, dtype=float), plain(fp)
    if knots.ndim != 1 or knots.shape != values.shape or np.any(np.diff(knots) <= 0):
        raise refusal("interpolates without one value for each of some increasing knots")
    x = symbolic(plain(x))
    result = (values[0] if left is None else left) + 0 * x
    slopes = [*np.diff(values) / np.diff(knots), 0.0]
    for knot, value, slope in zip(knots, values, slopes, strict=True):
        result = where(x < knot, result, value + slope * (x - knot))
    return result if right is None else where(x > knots[-1], right, result)


def _gradient(f: Any, *spacing: Any, edge_order: Any = 1) -> Any:
    if np.ndim(f) != 1:
        raise refusal("takes np.gradient of an array with several axes, which cannot be traced")
    return matmul(np.gradient(np.eye(len(f)), *spacing, axis=0, edge_order=edge_order), f)


def _sort(a: Any, axis: int = -1) -> Any:
    """Odd-even transposition, whose comparisons do not depend on the values."""
    rows = symbolic(np.moveaxis(plain(a), axis, 0).copy())
    for turn in range(len(rows)):
        first, second = rows[turn % 2 : -1 : 2], rows[turn % 2 + 1 :: 2]
        first[...], second[...] = np.minimum(first, second), np.maximum(first, second)
    return np.moveaxis(rows, 0, axis)


def _median(a: Any, axis: int | None = None) -> Any:
    rows = _sort(np.ravel(a) if axis is None else np.moveaxis(a, axis, 0), 0)
    return (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2


def _place_of(extreme: Any, a: Any, axis: int | None = None) -> Any:
    """The index of the first entry that equals the `extreme` of all."""
    rows = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
    best = extreme(rows, 0)
    return _select([row == best for row in rows], range(len(rows)))


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    is_before = np.less if side == "left" else np.less_equal
    return is_before(a, symbolic(plain(v)[..., None])).sum(-1)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    count = _searchsorted(bins, x, "left" if right else "right")
    return count if bins[0] <= bins[-1] else len(bins) - count


def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    shares = np.linspace(0, 1, num, endpoint)
    return np.stack([plain(start + share * (stop - start)) for share in shares])


def _var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    a = symbolic(np.atleast_1d(plain(a)))
    mean = a.mean(axis, keepdims=True)
    return np.square(a - mean).sum(axis, keepdims=keepdims) / (a.size // mean.size - ddof)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    sizes = abs(symbolic(np.atleast_1d(plain(x))))
    if ord is not None and ord != "fro" and sizes.ndim > 1 and not isinstance(axis, int):
        raise refusal("takes a matrix norm other than Frobenius's, which cannot be traced")
    if ord == np.inf:
        return sizes.max(axis, keepdims=keepdims)
    if ord == -np.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord == 0:
        return (sizes != 0).sum(axis, keepdims=keepdims)
    power = 2 if ord in (None, "fro") else ord
    total = (sizes**power).sum(axis, keepdims=keepdims)
    # The slope at zero is then zero, and that of `norm(v) * v` is right.
    return total if power == 1 else where(total, total ** (1 / power), 0.0)


def _square(a: Any) -> Any:
    a = plain(a)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise refusal(f"needs a square matrix, but has an array of shape {a.shape}")
    return a


def _eliminate(augmented: Any) -> tuple[Any, Any]:
    """The triangular rows and their determinant. Rows are exchanged by selection at every point."""
    rows, determinant = symbolic(list(augmented)), 1.0
    for k in range(len(rows)):
        for i in range(k + 1, len(rows)):
            larger = abs(rows[i][k]) > abs(rows[k][k])
            rows[k], rows[i] = where(larger, rows[i], rows[k]), where(larger, rows[k], rows[i])
            determinant = where(larger, -determinant, determinant)
        pivot = rows[k][k]
        determinant = determinant * pivot
        # Below a pivot of zero there is nothing to eliminate.
        inverse = RULES["where"](pivot, RULES["reciprocal"](pivot), 0.0)
        rows[k + 1 :] = [row - (row[k] * inverse) * rows[k] for row in rows[k + 1 :]]
    return rows, determinant


def _solve(a: Any, b: Any) -> Any:
    a, b = _square(a), plain(b)
    order = len(a)
    if b.ndim not in (1, 2) or len(b) != order:
        raise refusal(f"solves a system of shape {a.shape} for one of shape {b.shape}")
    if not any(isinstance(entry, Symbol) for entry in a.flat):
        return matmul(np.linalg.inv(a.astype(float)), b)
    rows, _ = _eliminate(np.column_stack([a, b]))
    x = symbolic(plain(np.zeros((order, b.size // order))))
    for k, row in reversed(list(enumerate(rows))):
        x[k] = (row[order:] - row[k + 1 : order] @ x[k + 1 :]) / row[k]
    return x.reshape(b.shape)


def _det(a: Any) -> Any:
    a = _square(a)
    if not 1 <= len(a) <= 4:
        return _eliminate(a)[1]
    # A polynomial, whose derivatives are right at singular matrices too.
    minors = (_det(np.delete(a[1:], j, axis=1)) for j in range(len(a)))
    return sum((-1) ** j * a[0, j] * minor for j, minor in enumerate(minors))


def _cholesky(a: Any) -> Any:
    a = symbolic(_square(a))
    lower = symbolic(plain(np.zeros(a.shape)))
    for k in range(len(a)):
        column = a[k:, k] - lower[k:, :k] @ lower[k, :k]
        lower[k:, k] = column / np.sqrt(column[0])
    return lower


def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if out is not None:
        return np.positive(symbolic(_dot(a, b)), out=out)
    is_matmul = 1 <= np.ndim(a) <= 2 and 1 <= np.ndim(b) <= 2
    return matmul(a, b) if is_matmul else np.dot(plain(a), plain(b))


FUNCTIONS.update(
    {
        np.where: _where,
        np.select: _select,
        np.piecewise: _piecewise,
        np.nan_to_num: _nan_to_num,
        np.count_nonzero: lambda a, axis=None: np.sum(a != 0, axis),
        np.interp: _interp,
        np.gradient: _gradient,
        np.sort: _sort,
        np.median: _median,
        np.argmax: partial(_place_of, np.max),
        np.argmin: partial(_place_of, np.min),
        np.searchsorted: _searchsorted,
        np.digitize: _digitize,
        np.linspace: _linspace,
        np.var: _var,
        np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
        np.dot: _dot,
        np.linalg.norm: _norm,
        np.linalg.solve: _solve,
        np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
        np.linalg.det: _det,
        np.linalg.cholesky: _cholesky,
    }
)
