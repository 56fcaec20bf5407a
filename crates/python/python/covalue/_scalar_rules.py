"""What NumPy's and SciPy's universal functions do to single symbols, from the native rules."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ._recording import current
from ._symbol import RULES, Symbol, Truth
from ._take import take

_NATIVE = dict(RULES)
_select, _softplus, _floor = _NATIVE["where"], _NATIVE["softplus"], _NATIVE["floor"]
_add, _subtract, _multiply = _NATIVE["add"], _NATIVE["subtract"], _NATIVE["multiply"]
_TRUTHS = {Truth, bool, np.bool_}


def _logaddexp(a: Any, b: Any) -> Any:
    if not isinstance(a, Symbol) and a == 0:
        return _softplus(b)
    return _select(a > b, a + _softplus(b - a), b + _softplus(a - b))


def _rint(a: Any) -> Any:
    below = _floor(a)
    return below + _select(a - below == 0.5, below % 2, a - below > 0.5)


def _ignoring_nan(name: str) -> Callable[[Any, Any], Any]:
    return lambda a, b: _select(a == a, _select(b == b, RULES[name](a, b), a), b)


RULES |= {
    "fabs": RULES["absolute"],
    "float_power": RULES["power"],
    "deg2rad": RULES["radians"],
    "rad2deg": RULES["degrees"],
    "negative": partial(RULES["multiply"], -1.0),
    **dict.fromkeys(("positive", "conjugate"), lambda a: a),
    "square": lambda a: a * a,
    "rint": _rint,
    "floor_divide": lambda a, b: _floor(RULES["subtract"](a, a % b) / b + 0.5),
    "logaddexp": _logaddexp,
    "log_expit": lambda a: -_softplus(-a),
    "logit": lambda a: RULES["log"](a) - RULES["log1p"](-a),
    "xlogy": lambda a, b: _select(a, a * RULES["log"](b), 0.0),
    "entr": lambda a: _select(a < 0, -math.inf, _select(a, -a * RULES["log"](a), 0.0)),
    "ndtr": lambda a: RULES["erfc"](-a / math.sqrt(2)) / 2,
    "huber": lambda top, r: _select(abs(r) <= top, r * r / 2, top * (abs(r) - top / 2)),
    "clip": lambda a, low, high: RULES["minimum"](RULES["maximum"](a, low), high),
    "fmin": _ignoring_nan("minimum"),
    "fmax": _ignoring_nan("maximum"),
    "heaviside": lambda a, middle: _select(a == 0, middle, a > 0),
}


def _truth(value: Any) -> Any:
    """A value that is 0 or 1, as a boolean."""
    return Truth(value) if isinstance(value, Symbol) else np.bool_(value)


def _test(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: _truth(rule(*values))


def _holds(a: Any) -> Any:
    return a if type(a) in _TRUTHS else _select(a, 1.0, 0.0)


def _on_truths(logical: str, otherwise: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A rule that NumPy reads as a logical one if both operands are booleans."""
    return lambda a, b: (
        RULES[logical](a, b) if type(a) in _TRUTHS and type(b) in _TRUTHS else otherwise(a, b)
    )


def _plus(a: Any, b: Any) -> Any:
    if type(a) in _TRUTHS and type(b) in _TRUTHS and (recording := current.get()):
        recording.has_added_truths = True
        if recording.adds_truths_as_or:
            return RULES["logical_or"](a, b)
    return _add(a, b)


def _where(condition: Any, a: Any, b: Any) -> Any:
    chosen = _select(condition, a, b)
    return _truth(chosen) if type(a) in _TRUTHS and type(b) in _TRUTHS else chosen


def _either_bits(shared: float) -> Callable[[Any, Any], Any]:
    """The bits of both numbers, in which one that they share counts as `shared`."""
    return lambda a, b: _add(_add(a, b), _multiply(shared - 2, _NATIVE["common_bits"](a, b)))


def _power_of_two(exponent: Any) -> Any:
    return take(2.0 ** np.arange(63), exponent)


_TESTS: dict[str, Callable[..., Any]] = {
    **{name: _NATIVE[name] for name in ("less", "less_equal", "greater", "greater_equal", "equal")},
    "not_equal": lambda a, b: _subtract(1.0, _NATIVE["equal"](a, b)),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    "logical_not": lambda a: _subtract(1.0, _holds(a)),
    "logical_and": lambda a, b: _multiply(_holds(a), _holds(b)),
    "logical_or": lambda a, b: _NATIVE["maximum"](_holds(a), _holds(b)),
    "logical_xor": lambda a, b: abs(_subtract(_holds(a), _holds(b))),
}

RULES |= {name: _test(rule) for name, rule in _TESTS.items()}
RULES |= {
    "add": _plus,
    "count": _add,
    "where": _where,
    "multiply": _on_truths("logical_and", _multiply),
    "minimum": _on_truths("logical_and", _NATIVE["minimum"]),
    "maximum": _on_truths("logical_or", _NATIVE["maximum"]),
    "invert": lambda a: RULES["logical_not"](a) if type(a) in _TRUTHS else _subtract(-1.0, a),
    "bitwise_and": _on_truths("logical_and", _NATIVE["common_bits"]),
    "bitwise_or": _on_truths("logical_or", _either_bits(1)),
    "bitwise_xor": _on_truths("logical_xor", _either_bits(0)),
    "left_shift": lambda a, b: _multiply(a, _power_of_two(b)),
    "right_shift": lambda a, b: _floor(_NATIVE["divide"](a, _power_of_two(b))),
}
