"""A finite model's arguments, in the forms that the native module reads."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._arrays import Array, real
from .._errors import InputError, PairError

Integers: TypeAlias = NDArray[np.int64]

_F64, _I32, _I64 = np.dtype(np.float64), np.dtype(np.int32), np.dtype(np.int64)


class Matrix(NamedTuple):
    """Rows one after another. A sparse matrix has a pattern: its offsets and its next states."""

    states: int
    probabilities: Array
    pattern: tuple[NDArray[Any], NDArray[Any]] | None

    @property
    def rows(self) -> int:
        if self.pattern:
            return len(self.pattern[0]) - 1
        return self.probabilities.size // max(self.states, 1)


def _is_ready(value: Any, dtype: np.dtype[Any]) -> bool:
    if type(value) is not np.ndarray or value.dtype != dtype or value.ndim != 1:
        return False
    flags = value.flags
    return flags.c_contiguous and flags.aligned


def _flat(name: str, value: Any) -> Array:
    return value if _is_ready(value, _F64) else real(name, value).ravel()


def _indices(value: NDArray[Any]) -> NDArray[Any]:
    return value if _is_ready(value, _I32) else np.require(value, _I64, ["A", "C"])


def matrix(transitions: Any) -> Matrix:
    """A dense or SciPy sparse matrix, which is copied only if its type or layout requires it."""
    if not hasattr(transitions, "tocsr"):
        transitions = real("transitions", transitions)
    shape = transitions.shape
    if len(shape) != 2:
        raise InputError(f"transitions has shape {shape}, but must have two axes")
    if isinstance(transitions, np.ndarray):
        return Matrix(shape[1], transitions.ravel(), None)
    rows = transitions.tocsr()
    if not rows.has_canonical_format:
        # SciPy sorts and sums such entries in place, even to answer a query such as `max`.
        rows = rows.copy()
    pattern = (_indices(rows.indptr), _indices(rows.indices))
    return Matrix(shape[1], _flat("transitions", rows.data), pattern)


def sparse(given: Matrix) -> Matrix:
    """The matrix without its zeros, if it is dense."""
    if given.pattern is not None or given.states == 0:
        return given
    rows = given.probabilities.reshape(-1, given.states)
    offsets = np.concatenate([[0], np.count_nonzero(rows, axis=1).cumsum()])
    return Matrix(given.states, rows[rows != 0], (offsets, _indices(np.nonzero(rows)[1])))


def by_state_and_action(transitions: Any) -> tuple[Matrix, int, int]:
    """A row for each state and action in turn, and the numbers of both."""
    if (
        isinstance(transitions, list | tuple)
        and transitions
        and all(hasattr(part, "tocsr") for part in transitions)
    ):
        from scipy.sparse import vstack

        n, m = transitions[0].shape[0], len(transitions)
        if any(part.shape != (n, n) for part in transitions):
            raise InputError(f"each action's matrix of transitions must have shape {(n, n)}")
        rows = np.arange(n * m).reshape(m, n).T.ravel()
        return matrix(vstack(transitions, "csr")[rows]), n, m
    cube = real("transitions", transitions)
    if cube.ndim != 3 or cube.shape[0] != cube.shape[2] or cube.size == 0:
        is_by_action = cube.ndim == 3 and cube.size and cube.shape[1] == cube.shape[2]
        hint = ": if actions come first, use swapaxes(0, 1)" if is_by_action else ""
        expected = f"(states, actions, states){hint}"
        raise InputError(f"transitions has shape {cube.shape}, but must have shape {expected}")
    return Matrix(cube.shape[0], cube.ravel(), None), cube.shape[0], cube.shape[1]


def objective(rewards: Any, costs: Any) -> tuple[str, Any]:
    """The name and the value of whichever was given."""
    if (rewards is None) == (costs is None):
        raise InputError("give either rewards, to maximise, or costs, to minimise")
    return ("costs", costs) if rewards is None else ("rewards", rewards)


def flat_payoffs(name: str, values: Array, per_transition: bool = False) -> _native.mdp.Payoffs:
    """The "rewards" or "costs": one for each pair, or for each stored transition."""
    return {"maximize": name == "rewards", "values": values, "per_transition": per_transition}


def payoffs(name: str, value: Any, of: Matrix) -> _native.mdp.Payoffs:
    """As `flat_payoffs`, from a vector or from a matrix of the transitions' shape."""
    if _is_ready(value, _F64):
        return flat_payoffs(name, value)
    is_sparse = of.pattern is not None and hasattr(value, "tocsr")
    value = value.tocsr() if is_sparse else real(name, value)
    rows = of.rows
    if value.shape != (rows, of.states):
        if value.shape not in ((rows, 1), (1, rows)) and len(value.shape) != 1:
            expected = f"({rows},) or ({rows}, {of.states})"
            raise InputError(f"{name} has shape {value.shape}, but must have shape {expected}")
        return flat_payoffs(name, _flat(name, value))
    if of.pattern is not None:
        offsets, columns = of.pattern
        lengths = np.diff(offsets)
        if np.any(lengths < 0) or lengths.sum() != columns.size:
            raise InputError("transitions has offsets that do not fit its entries")
        # A next state out of range is reported later, with its pair.
        value = value[np.repeat(np.arange(rows), lengths), columns.clip(0, of.states - 1)]
    return flat_payoffs(name, _flat(name, value), per_transition=True)


def _vector(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} must be a vector: {error}") from error
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise InputError(f"{name} has shape {array.shape}, but must be a vector")
    return array if array.ndim == 1 else array.reshape(-1)


def whole(name: str, value: Any) -> Integers:
    """A vector of whole numbers. An int64 array is not copied, even if it is strided."""
    array = _vector(name, value)
    if array.dtype == _I64 and array.flags.aligned:
        return array
    if array.dtype.kind not in "iu":
        array = real(name, array)
        broken = np.flatnonzero((array != np.rint(array)) | (abs(array) >= 2.0**63))
        if broken.size:
            raise InputError(f"{name}[{broken[0]}] is {array[broken[0]]}, not a whole number")
    return array.astype(np.int64)


def is_whole_vector(value: Any) -> bool:
    """Whether the native module can borrow `value` as whole numbers."""
    return _is_ready(value, _I64)


def flags(name: str, value: Any) -> NDArray[np.bool_]:
    """A vector of truth values, for which numbers may stand."""
    if type(value) is np.ndarray and value.dtype == np.bool_ and value.ndim == 1:
        return np.ascontiguousarray(value)
    numbers = real(name, value, 1)
    if np.isnan(numbers).any():
        raise InputError(f"{name} holds NaN, but must be true or false")
    return np.not_equal(numbers, 0)


def chosen_states(name: str, given: Any, states: int) -> Integers:
    """The states that a number, a list, a set or a mask names."""
    if isinstance(given, list | tuple) and not given:
        return np.empty(0, np.int64)
    if isinstance(given, set | frozenset | range):
        return whole(name, list(given))
    is_mask = getattr(given, "dtype", None) == np.bool_ and given.ndim > 0
    array = _vector(name, np.ravel(given) if is_mask else given)
    if array.dtype.kind == "O" or isinstance(given, list | tuple):
        entries = given if isinstance(given, list | tuple) else array.tolist()
        truths = {issubclass(kind, bool | np.bool_) for kind in set(map(type, entries))}
        if len(truths) > 1:
            raise InputError(f"{name} mixes truth values with other entries")
        array = array.astype(bool) if True in truths else array
    if array.dtype.kind == "b":
        if array.size != states:
            raise InputError(f"{name} is a mask of length {array.size}, but must have {states}")
        return whole(name, np.flatnonzero(array))
    listed = whole(name, array)
    may_be_mask = (listed.size > 2 or listed.size == states == 2) and listed[-1] in (0, 1)
    if may_be_mask and not (listed >> 1).any():
        raise InputError(
            f"{name} holds only 0 and 1, which could be a mask or a list of states: "
            "give truth values for a mask, or a set of states"
        )
    return listed


def terminal_states(terminal: Any, states: int) -> Integers | None:
    return None if terminal is None else chosen_states("terminal", terminal, states)


def distribution(name: str, given: Any, states: int) -> Array:
    """A chance for each state, or all of it on the one state that is given."""
    chances = real(name, given)
    if chances.ndim:
        return chances.ravel() if chances.ndim > 1 and chances.size == states else chances
    state = whole(name, given)[0]
    if not 0 <= state < states:
        raise InputError(f"{name} is {state}, but must be a state from 0 to {states - 1}")
    return np.where(np.arange(states) == state, 1.0, 0.0)


class Labels:
    """The caller's names for actions. Integers stand for themselves, and others are numbered."""

    def __init__(self, names: NDArray[Any] | None = None) -> None:
        self._names = names

    @staticmethod
    def of(actions: Any) -> tuple[Labels, Integers]:
        array = _vector("actions", actions)
        if array.size == 0:
            return PLAIN, np.zeros(0, np.int64)
        if array.dtype.kind in "iu":
            return PLAIN, whole("actions", array)
        if array.dtype.kind == "c":
            raise InputError("actions must be labels that can be sorted, not complex numbers")
        if (missing := np.flatnonzero(array != array)).size:
            raise InputError(f"actions[{missing[0]}] is NaN")
        try:
            names, codes = np.unique(array, return_inverse=True)
        except TypeError as error:
            raise InputError(f"actions must be labels that can be sorted: {error}") from error
        return Labels(names), whole("actions", codes)

    def decode(self, codes: Integers) -> NDArray[Any]:
        return codes if self._names is None else self._names[codes]

    def encode(self, policy: Any) -> Integers:
        if self._names is None:
            return whole("policy", policy)
        codes = {name: code for code, name in enumerate(self._names.tolist())}
        try:
            return whole("policy", [codes[name] for name in _vector("policy", policy).tolist()])
        except KeyError as error:
            raise InputError(f"policy holds {error}, which is no action of the model") from None

    def reword(self, error: InputError) -> InputError:
        """The error, with its action called by name."""
        if self._names is None or not isinstance(error, PairError):
            return error
        state, action, fault = error.args
        return InputError(str(PairError(state, self._names.tolist()[action], fault)))


PLAIN = Labels()
