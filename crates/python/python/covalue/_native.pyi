# The native module only converts, so its documentation is on the functions that call it.
#
# Each lower-case class stands for a submodule. A `TypedDict` exists only here: those named
# `...Settings` go in, and a key that is left out keeps its default; those named `...Fields` come
# out. A constant in capitals holds the defaults of a Rust solver.

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from typing import Any, Literal, Self, TypeAlias, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .deep._identify import _Run
from .hjb._iteration import Gaussians, Polynomials
from .mdp._inputs import Matrix
from .mdp._learning import _Gymnasium

_T = TypeVar("_T")
_Array: TypeAlias = NDArray[np.float64]
_Integers: TypeAlias = NDArray[np.int64]
_Flags: TypeAlias = NDArray[np.bool_]
_Optional: TypeAlias = ArrayLike | None
_Path: TypeAlias = str | PathLike[str]
_Shape: TypeAlias = Sequence[int]
_Scalar: TypeAlias = trace.Expr | float

__version__: str

def memory_limit() -> int: ...
def set_memory_limit(bytes: int | None) -> None: ...
def check_memory(name: str, bytes: float) -> None: ...

class Function:
    outputs: int
    def __init__(self, bytes: bytes) -> None: ...
    def dependencies(self) -> list[list[list[int]]]: ...
    def compile(self) -> bool: ...
    def call(self, arguments: Sequence[Iterable[_Scalar]]) -> list[_Scalar]: ...
    def rows(self, count: int, arguments: Sequence[ArrayLike]) -> _Array: ...

class trace:
    MAX_OPERATIONS: int

    class Expr:
        def __init__(self, node: trace.Expr) -> None: ...

    class Rule:
        def __call__(self, *given: _Scalar) -> _Scalar: ...

    @staticmethod
    def rules() -> list[tuple[str, Rule]]: ...
    @staticmethod
    def products(
        rows: Sequence[Iterable[_Scalar]], columns: Sequence[Iterable[_Scalar]]
    ) -> list[_Scalar]: ...
    @staticmethod
    def take(
        shape: _Shape, entries: ArrayLike, places: Sequence[Iterable[_Scalar]]
    ) -> list[_Scalar]: ...
    @staticmethod
    def record(
        sizes: _Shape, body: Callable[[list[list[_Scalar]]], Iterable[_Scalar]], is_literal: bool
    ) -> Function: ...

class deep:
    OBJECTIVE: ObjectiveSettings
    TRAINER: TrainerSettings
    USUAL_HORIZON: float
    USUAL_LAYERS: int
    USUAL_STEPS: int

    class ObjectiveSettings(TypedDict, total=False):
        loss: str
        weight_decay: float | None
        smoothness: float
        state_cost: float

    class TrainerSettings(TypedDict, total=False):
        method: str
        iterations: int | None
        batch_size: int | None
        learning_rate: float | None
        tol: float
        seed: int

    class Data(TypedDict):
        x: ArrayLike
        y: ArrayLike
        weights: _Optional
        objective: deep.Objective | None

    class LayoutFields(TypedDict):
        kind: str
        start: int
        end: int
        inputs: int
        outputs: int
        controls: int | None

    class InspectionFields(TypedDict):
        objective: float
        states: list[_Array]
        costates: list[_Array]
        hamiltonians: _Array
        residuals: _Array

    class HistoryFields(TypedDict):
        objective: _Array
        gradient_norm: _Array | None
        validation: _Array | None
        passes: _Array

    class FitFields(TypedDict):
        network: deep.Network
        method: str
        weight_decay: float
        stop: str
        history: deep.HistoryFields

    class IdentifiedFields(TypedDict):
        parameters: _Array
        standard_errors: _Array
        noise: _Array
        unexplained: _Array
        covariance: _Array
        states: list[_Array]
        undetermined: list[int]
        evaluations: int
        network: deep.Network | None

    class Stage:
        @staticmethod
        def dense(width: int, activation: str) -> deep.Stage: ...
        @staticmethod
        def resize(width: int) -> deep.Stage: ...
        @staticmethod
        def flow(
            field: str | Function,
            guess: _Optional,
            network: deep.Network | None,
            layers: int,
            horizon: float,
            scheme: str,
            shared: bool,
        ) -> deep.Stage: ...

    class Network:
        def __init__(
            self,
            inputs: int,
            stages: Sequence[deep.Stage],
            parameters: _Optional,
            single: bool,
            seed: int,
        ) -> None: ...
        def layout(self) -> list[deep.LayoutFields]: ...
        def is_single(self) -> bool: ...
        def parameters(self) -> _Array: ...
        def input_scaling(self) -> list[list[float]]: ...
        def output_scaling(self) -> list[list[float]]: ...
        def with_parameters(self, parameters: ArrayLike) -> Self: ...
        def predict(self, x: ArrayLike, softmax: bool) -> _Array: ...
        def classify(self, x: ArrayLike, labels: ArrayLike) -> _Array: ...
        def states(self, x: ArrayLike) -> list[_Array]: ...
        def refine(self, factor: int) -> Self: ...
        def lipschitz_bound(self) -> float: ...
        def function(self, parametric: bool) -> Function: ...
        def notes(self) -> str: ...
        def with_notes(self, notes: str) -> Self: ...
        def save(self, path: _Path) -> None: ...
        @staticmethod
        def load(path: _Path) -> deep.Network: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> deep.Network: ...

    class Objective:
        def __init__(
            self, settings: deep.ObjectiveSettings, running_cost: Function | None
        ) -> None: ...

    class Plant:
        def __init__(
            self,
            dynamics: Function,
            observe: Function,
            parameters: ArrayLike,
            network: deep.Network | None,
        ) -> None: ...
        def with_bounds(self, low: ArrayLike, high: ArrayLike) -> Self: ...
        def identify(self, runs: Sequence[_Run], fit_x0: bool) -> deep.IdentifiedFields: ...
        def simulate(self, times: ArrayLike, x0: ArrayLike, inputs: _Optional) -> _Array: ...

    @staticmethod
    def usual_width(samples: int, inputs: int, outputs: int) -> int: ...
    @staticmethod
    def activation_for_classes(inputs: int) -> str: ...
    @staticmethod
    def value(network: Network, data: Data) -> float: ...
    @staticmethod
    def gradient_into(network: Network, data: Data, gradient: _Array) -> float: ...
    @staticmethod
    def inspect(network: Network, data: Data) -> InspectionFields: ...
    @staticmethod
    def successive_approximation(network: Network, data: Data, rho: float) -> Network: ...
    @staticmethod
    def descend(
        network: Network, data: Data, rate: float, steps: int, stochastic: bool, seed: int
    ) -> Network: ...
    @staticmethod
    def train(
        network: Network, resume: bool, data: Data, settings: TrainerSettings
    ) -> FitFields: ...

class hjb:
    GRID_SOLVER: GridSettings
    ITERATION: IterationSettings
    PARAMETRIC: ParametricSettings
    SOLVER: SolverSettings
    SPLITTING: SplittingSettings
    USUAL_WIDTH: float
    VALUE_GRADIENT: ValueGradientSettings

    class GridSettings(TypedDict, total=False):
        effort: float
        second_order: bool

    class IterationSettings(TypedDict, total=False):
        method: Literal["policy_gradient", "policy", "value_gradient"]
        control_update: Literal["minimize", "gradient_step"]
        damping: float
        start: Literal["regulator", "zero"]
        samples: int | None
        seed: int
        tol: float
        max_iterations: int

    class ParametricSettings(TypedDict, total=False):
        schedule: str
        paths: int
        horizon: float | None
        steps: int | None
        tol: float
        max_iterations: int
        seed: int

    class SolverSettings(TypedDict, total=False):
        effort: float
        seed: int
        max_size: int | None

    class SplittingSettings(TypedDict, total=False):
        method: Literal["sweeping", "repaired", "sequential", "printed"]
        tol: float
        max_iterations: int

    class ValueGradientSettings(TypedDict, total=False):
        points: int
        paths: int
        shift: float | None
        start: str
        tol: float
        max_iterations: int
        seed: int

    class Path(TypedDict):
        times: _Array
        states: _Array
        controls: _Array

    class LinearizationFields(TypedDict):
        state: _Array
        control: _Array
        costate: _Array
        cost_rate: float
        A: _Array
        B: _Array
        Q: _Array
        R: _Array
        S: _Array
        X: _Array
        K: _Array

    class GridFields(TypedDict):
        refinement_change: float
        tolerance: float
        meets_tolerance: bool
        iteration_change: float
        escaped: float
        iterations: int
        sweeps: int

    class TallyFields(TypedDict):
        stabilized: int
        drifting: int
        lost: int
        mean_cost: float
        standard_error: float | None

    class GapFields(TypedDict):
        median: float
        p90: float
        p99: float
        basis: str
        plans: int
        bound: float | None
        standard_error: float | None

    class BreachFields(TypedDict):
        limit: str
        worst: float
        scale: float

    class ReportFields(TypedDict):
        method: str
        size: int
        states: int
        law: hjb.TallyFields
        lqr: hjb.TallyFields | None
        cost_ratio: float | None
        gap: hjb.GapFields
        value_error: float | None
        equilibrium_attracts: bool
        lost_states: _Array
        drifting_states: _Array
        breaching_states: _Array
        infeasible_states: _Array
        breaches: list[hjb.BreachFields]
        warnings: list[str]
        smoothed: bool
        _text: str

    class TrajectoryFields(TypedDict):
        times: _Array
        states: _Array
        controls: _Array
        cost: _Array
        breach: _Array

    class SplittingFields(TypedDict):
        values: _Array
        error_bound: float
        iterations: int

    class CertificateFields(TypedDict):
        growth: float
        lipschitz: float
        contraction: float
        iterations: int
        least_discount_rate: float

    class ParametricFields(TypedDict):
        times: _Array
        theta: _Array
        cost: float
        standard_error: float
        history: _Array

    class Region:
        states: int
        @staticmethod
        def between(low: ArrayLike, high: ArrayLike) -> hjb.Region: ...
        @staticmethod
        def samples(rows: ArrayLike) -> hjb.Region: ...

    class Problem:
        discount_rate: float
        state_bounds: tuple[list[float], list[float]]
        control_bounds: tuple[list[float], list[float]]
        holds_controls: bool
        features: list[str]
        def __init__(
            self,
            dynamics: Function,
            cost: Function,
            region: hjb.Region,
            parameters: hjb.Region | None,
            settings: dict[str, Any],
        ) -> None: ...
        def evaluate(
            self,
            part: Literal["dynamics", "cost", "constraints"],
            x: ArrayLike,
            u: ArrayLike,
            parameters: _Optional,
            time: _Optional,
        ) -> _Array: ...
        def best_control(self, x: ArrayLike, costate: ArrayLike) -> _Array: ...
        def linearization(self) -> hjb.LinearizationFields: ...

    class Planner:
        def __init__(self, problem: hjb.Problem) -> None: ...
        def with_settings(self, tol: float | None, max_iterations: int | None) -> Self: ...
        def plans(
            self,
            x0: ArrayLike,
            parameters: _Optional,
            time: _Optional,
            guess: hjb.Plans | hjb.Path | None,
            is_single: bool,
        ) -> hjb.Plans: ...
        def predictive(self, time: float) -> hjb.Predictive: ...

    class Predictive:
        def next_time(self) -> float: ...
        def step(self, x: ArrayLike, parameters: _Optional, time: float | None) -> hjb.Plans: ...

    class Plans:
        def field(self, name: str) -> _Array: ...
        def summary(self) -> dict[str, NDArray[Any]]: ...
        def status(self) -> list[str]: ...
        def ignores_noise(self) -> bool: ...
        def row(self, row: int) -> Self: ...
        def to_bytes(self) -> list[bytes]: ...
        @staticmethod
        def from_bytes(all: Sequence[bytes]) -> hjb.Plans: ...

    class Grid:
        def __init__(
            self, problem: hjb.Problem, settings: hjb.GridSettings, start: hjb.Grid | None
        ) -> None: ...
        def axes(self) -> list[_Array]: ...
        def values(self) -> _Array: ...
        def evidence(self) -> hjb.GridFields: ...
        def value(self, x: ArrayLike, parameters: _Optional, time: _Optional) -> _Array: ...
        def gradient(self, x: ArrayLike, parameters: _Optional, time: _Optional) -> _Array: ...
        def stops(self, x: ArrayLike, parameters: _Optional, time: _Optional) -> _Flags: ...
        def control(
            self, problem: hjb.Problem, x: ArrayLike, parameters: _Optional, time: _Optional
        ) -> _Array: ...
        def distribution(self, problem: hjb.Problem) -> _Array: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> hjb.Grid: ...

    class Law:
        states: int
        controls: int
        parameters: int
        is_time_dependent: bool
        def __init__(
            self, problem: hjb.Problem, settings: hjb.SolverSettings, method: str
        ) -> None: ...
        def control(self, x: _Array, parameters: _Optional, time: _Optional) -> _Array: ...
        def value(self, x: _Array, parameters: _Optional, time: _Optional) -> _Array: ...
        def gradient(self, x: _Array, parameters: _Optional, time: _Optional) -> _Array: ...
        def covers(self, x: ArrayLike, parameters: _Optional) -> list[bool]: ...
        def traced(self, quantity: str) -> Function: ...
        def report(self) -> hjb.ReportFields: ...
        def test(
            self,
            problem: hjb.Problem,
            states: _Optional,
            parameters: _Optional,
            sample_time: float | None,
            seed: int,
        ) -> hjb.ReportFields: ...
        def simulate(
            self,
            problem: hjb.Problem,
            x0: ArrayLike,
            parameters: _Optional,
            horizon: float | None,
            steps: int | None,
            seed: int,
        ) -> hjb.TrajectoryFields: ...
        def to_c(self, name: str, precision: str) -> str: ...
        def save(self, path: _Path) -> None: ...
        @staticmethod
        def load(path: _Path) -> hjb.Law: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> hjb.Law: ...

    class Iteration:
        def __init__(
            self,
            settings: hjb.IterationSettings,
            approximator: Polynomials | Gaussians | Function,
            start: Function | None,
        ) -> None: ...
        def solve(self, problem: hjb.Problem) -> tuple[hjb.Iterate, float]: ...
        def steps(self, problem: hjb.Problem) -> hjb.IterationSteps: ...

    class IterationSteps:
        def iterate(self) -> hjb.Iterate: ...
        def step(self) -> None: ...

    class Iterate:
        iterations: int
        change: float
        def evaluate(self, name: str, x: ArrayLike) -> _Array: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(problem: hjb.Problem, bytes: bytes) -> hjb.Iterate: ...

    class Transport:
        def __init__(
            self,
            region: hjb.Region,
            shape: _Shape,
            discount_rate: float,
            velocity: ArrayLike,
            source: ArrayLike,
        ) -> None: ...
        def solve(self, settings: hjb.SplittingSettings) -> hjb.SplittingFields: ...
        def steps(self, method: str) -> hjb.SplittingSteps: ...

    class SplittingSteps:
        def step(self) -> hjb.SplittingFields: ...

    class GradientField:
        def __init__(self, problem: hjb.Problem, settings: hjb.ValueGradientSettings) -> None: ...
        def changes(self) -> _Array: ...
        def gradient(self, x: ArrayLike) -> _Array: ...
        def control(self, x: ArrayLike) -> _Array: ...
        def value(self, x: ArrayLike) -> _Array: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(problem: hjb.Problem, bytes: bytes) -> hjb.GradientField: ...

    @staticmethod
    def certify(
        discount_rate: float,
        drift_slope: float,
        drift_curvature: float,
        cost_curvature: float,
        authority: float,
        tol: float,
    ) -> CertificateFields: ...
    @staticmethod
    def solve_parametric(
        problem: Problem, family: Function, theta: ArrayLike, settings: ParametricSettings
    ) -> ParametricFields: ...

class kernel:
    class Chunk(TypedDict):
        x: _Array
        y: _Array
        weights: _Array | None
        gradients: _Array | None

    class PartFields(TypedDict):
        term: int
        weight: float
        kernel: str
        length_scale: list[float]
        period: list[float]

    class MonomialFields(TypedDict):
        exponents: list[list[int]]
        origin: list[float]
        scales: list[float]

    class Learner:
        @staticmethod
        def for_kernel(estimator: object, seed: int) -> kernel.Learner: ...
        @staticmethod
        def for_features(
            estimator: object, seed: int, traced: Function | None
        ) -> kernel.Learner: ...
        def fit(self, chunk: kernel.Chunk) -> kernel.Fitted: ...
        def fit_chunks(self, chunks: Callable[[], Iterable[kernel.Chunk]]) -> kernel.Fitted: ...
        def stream(self, earlier: kernel.Fitted | None) -> kernel.Stream: ...
        def classify(
            self, x: ArrayLike, labels: NDArray[np.intp], weights: _Optional
        ) -> kernel.Fitted: ...

    class Stream:
        def push(self, chunk: kernel.Chunk) -> None: ...
        def model(self) -> kernel.Fitted: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> kernel.Stream: ...

    class Fitted:
        inputs: int
        outputs: int
        def predict(self, x: ArrayLike) -> _Array: ...
        def probabilities(self, x: ArrayLike) -> _Array | None: ...
        def gradients(self, x: ArrayLike) -> _Array: ...
        def variance(self, x: ArrayLike) -> _Array: ...
        def covariance(self, x: ArrayLike) -> list[_Array]: ...
        def draws(self, x: ArrayLike, count: int, seed: int) -> list[_Array]: ...
        def interval(self, x: ArrayLike, coverage: float) -> list[_Array]: ...
        def traced_predict(self) -> Function: ...
        def traced_probabilities(self) -> Function | None: ...
        def traced_variance(self) -> Function: ...
        def parts(self) -> list[kernel.PartFields]: ...
        def diagnostics(self) -> dict[str, _Array]: ...
        def ridge(self) -> float: ...
        def monomials(self) -> kernel.MonomialFields | None: ...
        def centers(self) -> _Array | None: ...
        def coefficients(self) -> _Array: ...
        def intercept(self) -> list[float]: ...
        def save(self, path: _Path, note: str) -> None: ...
        @staticmethod
        def load(path: _Path, classifier: bool) -> tuple[kernel.Fitted, str]: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes, classifier: bool) -> kernel.Fitted: ...

class mdp:
    CENTERS: int
    FITTED_ITERATION: FittedSettings
    LOGIT: LogitSettings
    MONTE_CARLO: MonteCarloSettings
    Q_LEARNING: QLearningSettings
    RESIDUAL_FIT: ResidualSettings
    SOLVER: SolverSettings
    TEMPORAL_DIFFERENCE: TemporalSettings
    USUAL_EPISODE_LENGTH: int
    USUAL_INTERVAL: float
    USUAL_PASSES: int
    USUAL_SWEEPS: int

    class FittedSettings(TypedDict, total=False):
        method: Literal["policy_iteration", "value_iteration", "gradient"]
        draws: int
        tol: float
        max_iterations: int | None
        seed: int

    class LogitSettings(TypedDict, total=False):
        scale: float
        tol: float
        max_iterations: int

    class MonteCarloSettings(TypedDict, total=False):
        paths: int
        confidence: float
        cutoff: float
        spread: float | None
        max_steps: int
        seed: int

    class QLearningSettings(TypedDict, total=False):
        steps: int
        exploration: float
        seed: int

    class ResidualSettings(TypedDict, total=False):
        norm: Literal["least_squares", "minimax"]
        ridge: float
        draws: int
        seed: int

    class SolverSettings(TypedDict, total=False):
        tol: float
        max_sweeps: int

    class TemporalSettings(TypedDict, total=False):
        lam: float

    class IncrementalSettings(TemporalSettings):
        passes: int

    class Payoffs(TypedDict):
        maximize: bool
        values: _Array
        per_transition: bool

    class Checkpoints(TypedDict):
        folder: _Path | None
        every: float

    class Actions(TypedDict):
        rows: _Array
        continuous: bool

    class Experience(TypedDict):
        states: _Array
        payoffs: ArrayLike
        next_states: _Array
        terminated: _Flags

    class Stepped(TypedDict):
        next: _Array
        payoffs: _Array
        terminated: _Flags | None
        has_drawn: bool

    class PolicyFields(TypedDict):
        values: _Array
        policy: NDArray[Any]

    class BackupFields(PolicyFields):
        error_bound: float

    class SolutionFields(BackupFields):
        sweeps: int

    class LearnedFields(PolicyFields):
        states: _Integers
        actions: NDArray[Any]
        q_values: _Array
        visits: _Integers

    class AverageFields(TypedDict):
        gain: float
        bias: _Array
        policy: NDArray[Any]
        error_bound: float
        sweeps: int

    class ChoiceFields(TypedDict):
        values: _Array
        probabilities: _Array
        log_probabilities: _Array

    class LogitFields(ChoiceFields):
        error_bound: float
        iterations: int
        derivatives: mdp.ChoiceFields | None

    class ConstrainedFields(TypedDict):
        value: float
        probabilities: _Array
        used: _Array
        multipliers: _Array
        error_bound: float
        iterations: int

    class ClassFields(TypedDict):
        states: _Integers
        recurrent: bool
        period: int
        phases: _Integers

    class LinearFitFields(TypedDict):
        weights: _Array
        values: _Array
        error_bound: float

    class EstimateFields(TypedDict):
        values: _Array
        standard_errors: _Array
        margins: _Array

    class FittedFields(TypedDict):
        value: mdp.Values
        policy: mdp.Policy
        earned: float
        iterations: int
        action_errors: _Array

    class TableFields(TypedDict):
        values: _Array
        visits: _Integers

    class Ranks:
        def __init__(self, comm: object) -> None: ...
        def together(self, job: Callable[[], _T]) -> _T: ...

    class Model:
        def __init__(
            self,
            matrix: Matrix,
            states: _Integers,
            actions: _Integers,
            payoffs: mdp.Payoffs,
            terminal: _Integers | None,
            ranks: mdp.Ranks | None,
        ) -> None: ...
        @staticmethod
        def check_sizes(sizes: Sequence[_Shape]) -> None: ...
        @staticmethod
        def from_step(
            function: Function,
            sizes: Sequence[_Shape],
            objective: str,
            terminal: _Integers | None,
            ranks: mdp.Ranks | None,
        ) -> mdp.Model: ...
        def with_payoffs(self, payoffs: mdp.Payoffs) -> Self: ...
        def own_states(self) -> tuple[int, int]: ...
        def solve(
            self,
            discount: float,
            settings: mdp.SolverSettings,
            method: str,
            evaluation_sweeps: int,
            start: _Optional,
            checkpoints: mdp.Checkpoints,
        ) -> mdp.SolutionFields: ...
        def solve_average(
            self, settings: mdp.SolverSettings, start: _Optional, checkpoints: mdp.Checkpoints
        ) -> mdp.AverageFields: ...
        def solve_horizon(
            self, periods: int, discount: float, final_values: _Optional
        ) -> mdp.BackupFields: ...
        def backup(
            self, values: ArrayLike, discount: float, part: tuple[int, int] | None
        ) -> mdp.BackupFields: ...
        def q_values(self, values: ArrayLike, discount: float) -> _Array: ...
        def chain(self, policy: _Integers) -> mdp.Chain: ...
        def save(self) -> bytes: ...
        @staticmethod
        def load(saved: bytes) -> mdp.Model: ...

    class Chain:
        def __init__(
            self, matrix: Matrix, payoffs: mdp.Payoffs, terminal: _Integers | None
        ) -> None: ...
        def states(self) -> int: ...
        def payoffs(self) -> _Array: ...
        def transitions(self) -> tuple[_Array, NDArray[np.uint32], NDArray[np.uint32]]: ...
        def expectation(self, of: ArrayLike) -> _Array: ...
        def evaluate(self, discount: float, settings: mdp.SolverSettings) -> mdp.SolutionFields: ...
        def series(self, discount: float, terms: int) -> _Array: ...
        def stationary(self, start: _Optional) -> _Array: ...
        def stationary_distributions(self) -> _Array: ...
        def classes(self) -> list[mdp.ClassFields]: ...
        def visits(self, start: ArrayLike, discount: float) -> _Array: ...
        def advance(self, start: ArrayLike, steps: int) -> _Array: ...
        def sample(self, starts: _Integers, steps: int, seed: int) -> _Integers: ...
        def draw(self, distribution: ArrayLike, paths: int, seed: int) -> _Integers: ...
        def reach(
            self, goal: _Integers, avoid: _Integers, settings: mdp.SolverSettings
        ) -> mdp.SolutionFields: ...
        def fit(
            self, features: ArrayLike, discount: float, settings: mdp.ResidualSettings
        ) -> mdp.LinearFitFields: ...
        def save(self) -> bytes: ...
        @staticmethod
        def load(saved: bytes) -> mdp.Chain: ...

    class Approximator:
        @staticmethod
        def polynomial(degree: int) -> mdp.Approximator: ...
        @staticmethod
        def kernel(centers: int) -> mdp.Approximator: ...
        @staticmethod
        def gaussian(
            length_scale: ArrayLike, ridge: float, intercept: bool
        ) -> mdp.Approximator: ...
        @staticmethod
        def features(function: Function, ridge: float) -> mdp.Approximator: ...
        def fit(self, states: ArrayLike, values: ArrayLike) -> mdp.Values: ...

    class Values:
        def __init__(self, saved: bytes) -> None: ...
        def save(self) -> bytes: ...
        def at(self, states: ArrayLike) -> _Array: ...

    class Policy:
        def __init__(self, saved: bytes) -> None: ...
        def save(self) -> bytes: ...
        def at(self, states: ArrayLike) -> _Array: ...

    _Simulator: TypeAlias = Callable[[_Array, _Array, NDArray[np.uint64]], Stepped]
    _Source: TypeAlias = tuple[Model, int] | _Gymnasium

    @staticmethod
    def reach(
        model: Model, goal: _Integers, avoid: _Integers, objective: str, settings: SolverSettings
    ) -> SolutionFields: ...
    @staticmethod
    def gains(model: Model, settings: SolverSettings) -> SolutionFields: ...
    @staticmethod
    def logit(
        model: Model,
        discount: float,
        features: _Optional,
        start: _Optional,
        settings: LogitSettings,
    ) -> LogitFields: ...
    @staticmethod
    def constrained(
        model: Model,
        discount: float | None,
        uses: ArrayLike,
        limits: ArrayLike,
        start: ArrayLike,
        settings: SolverSettings,
    ) -> ConstrainedFields: ...
    @staticmethod
    def randomized_chain(model: Model, probabilities: ArrayLike) -> Chain: ...
    @staticmethod
    def uniformized(
        rates: Matrix,
        states: _Integers,
        actions: _Integers,
        payoffs: Payoffs,
        terminal: _Integers | None,
    ) -> tuple[Model, float]: ...
    @staticmethod
    def solve_in_time(
        ticks: Model, rate: float, discount_rate: float, settings: SolverSettings
    ) -> SolutionFields: ...
    @staticmethod
    def average_in_time(ticks: Model, rate: float, settings: SolverSettings) -> AverageFields: ...
    @staticmethod
    def evaluate_in_time(
        ticks: Chain, rate: float, discount_rate: float, settings: SolverSettings
    ) -> SolutionFields: ...
    @staticmethod
    def advance_in_time(ticks: Chain, rate: float, start: ArrayLike, time: float) -> _Array: ...
    @staticmethod
    def monte_carlo(
        step: _Simulator, states: ArrayLike, discount: float, settings: MonteCarloSettings
    ) -> EstimateFields: ...
    @staticmethod
    def fit_residual(
        step: _Simulator,
        states: ArrayLike,
        discount: float,
        approximator: Approximator,
        settings: ResidualSettings,
    ) -> tuple[Values, float]: ...
    @staticmethod
    def fitted_iteration(
        step: _Simulator,
        states: ArrayLike,
        discount: float,
        objective: str,
        actions: Actions,
        approximator: Approximator,
        settings: FittedSettings,
    ) -> FittedFields: ...
    @staticmethod
    def collect(source: _Source, policy: _Integers, steps: int, seed: int) -> Experience: ...
    @staticmethod
    def learn_table(
        experience: Experience, discount: float, states: int, settings: TemporalSettings
    ) -> TableFields: ...
    @staticmethod
    def learn_function(
        experience: Experience,
        discount: float,
        approximator: Approximator,
        settings: TemporalSettings,
    ) -> Values: ...
    @staticmethod
    def q_learning(
        source: _Source, discount: float, settings: QLearningSettings
    ) -> LearnedFields: ...

class riccati:
    USUAL_MAX_ITERATIONS: int
    USUAL_TOLERANCE: float

    class SolutionFields(TypedDict):
        X: _Array
        K: _Array
        closed_loop: _Array
        residual: float

    class LyapunovFields(TypedDict):
        X: _Array
        residual: float
        stable: bool

    class KalmanFields(TypedDict):
        L: _Array
        M: _Array | None
        P: _Array
        residual: float

    class ScheduleFields(TypedDict):
        X: _Array
        K: _Array
        error: float | None

    class LowRankFields(TypedDict):
        Z: _Array
        K: _Array
        residual: float
        stable: bool

    class ContractionFields(TypedDict):
        threshold: float
        radius: float | None
        factor: float | None

    class Problem:
        def __init__(
            self,
            discrete: bool,
            a: ArrayLike,
            b: ArrayLike,
            q: ArrayLike,
            r: ArrayLike,
            s: _Optional,
            e: _Optional,
            discount: float,
        ) -> None: ...

    class Sparse:
        def __init__(self, a: tuple[_Shape, _Array], e: tuple[_Shape, _Array] | None) -> None: ...
        def regulator(
            self, b: ArrayLike, c: ArrayLike, r: ArrayLike, discount_rate: float
        ) -> riccati.LowRankFields: ...
        def cost(self, c: ArrayLike, discrete: bool) -> riccati.LowRankFields: ...
        def covariance(self, b: ArrayLike, discrete: bool) -> riccati.LowRankFields: ...

    class Iteration:
        @staticmethod
        def shifted(
            problem: riccati.Problem, start: _Optional, shift: float | None
        ) -> riccati.Iteration: ...
        @staticmethod
        def newton_kleinman(problem: riccati.Problem, gain: _Optional) -> riccati.Iteration: ...
        def current(self) -> _Array: ...
        def restart(self, iterate: ArrayLike) -> None: ...
        def step(self) -> float: ...
        def predicted_rate(self) -> float: ...
        def solve(self, tol: float, max_iterations: int) -> riccati.SolutionFields: ...

    @staticmethod
    def solve(problem: Problem, guess: _Optional) -> SolutionFields: ...
    @staticmethod
    def solve_least_cost(problem: Problem) -> SolutionFields: ...
    @staticmethod
    def solve_with_noise(
        problem: Problem, noise: Sequence[tuple[ArrayLike, _Optional]]
    ) -> SolutionFields: ...
    @staticmethod
    def contraction(problem: Problem) -> ContractionFields: ...
    @staticmethod
    def over_steps(problem: Problem, steps: int | None, terminal: _Optional) -> ScheduleFields: ...
    @staticmethod
    def time_varying(
        problem: Problem, steps: int, varying: Sequence[bool], terminal: _Optional
    ) -> ScheduleFields: ...
    @staticmethod
    def over_times(problem: Problem, times: ArrayLike, terminal: _Optional) -> ScheduleFields: ...
    @staticmethod
    def lyapunov(
        discrete: bool, a: ArrayLike, q: ArrayLike, e: _Optional, covariance: bool
    ) -> LyapunovFields: ...
    @staticmethod
    def sylvester(discrete: bool, a: ArrayLike, b: ArrayLike, q: ArrayLike) -> LyapunovFields: ...
    @staticmethod
    def kalman(
        discrete: bool, a: ArrayLike, c: ArrayLike, w: ArrayLike, v: ArrayLike, n: _Optional
    ) -> KalmanFields: ...
    @staticmethod
    def zero_order_hold(a: ArrayLike, b: ArrayLike, period: float) -> tuple[_Array, _Array]: ...

class sgd:
    DESCENT: DescentSettings
    ENSEMBLE: EnsembleSettings
    TUNER: TunerSettings

    class DescentSettings(TypedDict, total=False):
        seed: int
        records: int

    class EnsembleSettings(TypedDict, total=False):
        paths: int
        seed: int
        records: int
        limit: float | None
        loss_curve: bool
        tol: float | None
        keep: int
        quantiles: ArrayLike

    class TunerSettings(TypedDict, total=False):
        max_rate: float
        min_rate: float
        loss_weight: float
        variance_weight: float
        paths: int | None
        max_iterations: int
        closed_form: bool
        seed: int

    class Sde(TypedDict):
        drift: Function
        noise: Function | _Array
        noise_is_matrix: bool
        time_dependent: bool
        stratonovich: bool

    class PathsFields(TypedDict):
        final: _Array
        times: _Array
        mean: _Array
        variance: _Array
        standard_error: _Array
        survivors: _Integers
        blown_up: int
        loss: _Array
        loss_standard_error: _Array
        step_error: float | None
        steps: int | None
        kept: _Array
        quantiles: _Array

    class MomentsFields(TypedDict):
        times: _Array
        mean: _Array
        variance: _Array
        loss: _Array
        covariance: _Array

    class EstimateFields(TypedDict):
        value: float
        standard_error: float

    class SensitivityFields(TypedDict):
        criterion: sgd.EstimateFields
        gradient: _Array

    class TunedFields(TypedDict):
        rates: _Array | sgd.Feedback
        criterion: sgd.EstimateFields
        constant_rate: float
        constant_criterion: sgd.EstimateFields
        gain: sgd.EstimateFields
        paths: int
        iterations: int

    class ControlledSgd:
        initial_rate: float
        max_rate: float
        def __init__(self, initial_rate: float, max_rate: float) -> None: ...
        def step(self, parameters: _Array, gradient: ArrayLike) -> None: ...
        def rates(self) -> _Array: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> sgd.ControlledSgd: ...

    class Objective:
        @staticmethod
        def traced(loss: Function, data: _Optional, batch_size: int) -> sgd.Objective: ...
        @staticmethod
        def linear(
            logistic: bool, features: ArrayLike, y: ArrayLike, ridge: float, batch_size: int
        ) -> sgd.Objective: ...
        @staticmethod
        def quadratic(
            hessian: ArrayLike, minimizer: ArrayLike, covariance: ArrayLike, batch_size: int
        ) -> sgd.Objective: ...
        def dimension(self) -> int: ...
        def batch_size(self) -> int: ...
        def evaluate(self, x: ArrayLike) -> tuple[float, _Array]: ...
        def noise(self, x: ArrayLike, root: bool) -> _Array: ...
        def descend(
            self, x0: ArrayLike, rates: ArrayLike, stochastic: bool, settings: sgd.DescentSettings
        ) -> tuple[list[int], _Array]: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> sgd.Objective: ...

    class Feedback:
        def __init__(self, law: Function, knots: ArrayLike, parameters: ArrayLike) -> None: ...
        def dimension(self) -> int: ...
        def knots(self) -> _Array: ...
        def parameters(self) -> _Array: ...
        def rate(self, x: ArrayLike, mean: ArrayLike, progress: float) -> float: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> sgd.Feedback: ...

    _Rates: TypeAlias = float | _Array | Feedback

    class Training:
        def __init__(self, objective: sgd.Objective, x0: ArrayLike, steps: int) -> None: ...
        @staticmethod
        def diffusion(
            objective: sgd.Objective, x0: ArrayLike, scale: float, horizon: float, steps: int
        ) -> sgd.Training: ...
        def objective(self) -> sgd.Objective: ...
        def steps(self) -> int: ...
        def simulate(
            self, rates: sgd._Rates, settings: sgd.EnsembleSettings
        ) -> sgd.PathsFields: ...
        def moments(self, rates: sgd._Rates, records: int) -> sgd.MomentsFields: ...
        def sensitivity(
            self, rates: sgd._Rates, settings: sgd.TunerSettings
        ) -> sgd.SensitivityFields: ...
        def schedule(self, settings: sgd.TunerSettings) -> sgd.TunedFields: ...
        def feedback(
            self, family: sgd.Feedback | None, settings: sgd.TunerSettings
        ) -> sgd.TunedFields: ...
        def to_bytes(self) -> bytes: ...
        @staticmethod
        def from_bytes(bytes: bytes) -> sgd.Training: ...

    @staticmethod
    def simulate(
        sde: Sde, x0: ArrayLike, horizon: float, steps: int | None, settings: EnsembleSettings
    ) -> PathsFields: ...
