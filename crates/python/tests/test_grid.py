"""The grid on economists' problems, against closed forms and an upwind scheme written here."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import integrate, linalg, stats

import covalue as cv
from covalue.hjb import Box, Problem, solve_grid

INCOMES, RATES, LIMIT = np.array([[0.1], [0.2]]), np.array([[-1.2, 1.2], [0.8, -0.8]]), -0.15


def household(interest, **settings):
    defaults = {"parameters": INCOMES, "switching": RATES, "discount_rate": 0.05}
    return Problem(
        lambda a, c, y: y + interest * a - c,
        lambda a, c, y: -1 / c[0],
        controls=1,
        region=Box(LIMIT, 1),
        control_bounds=(0, None),
        state_bounds=(LIMIT, None),
        objective="maximize",
        **defaults | settings,
    )


def upwind(interest, nodes=4000):
    """The assets, consumption and the stationary masses, by a scheme of first order."""
    a = LIMIT + 3 * np.linspace(0, 1, nodes) ** 2
    cash, widths = INCOMES + interest * a, np.diff(a)
    value, shocks = -20 / (cash + 0.02 * (a - LIMIT)), sp.kron(RATES, sp.eye(nodes))
    for _ in range(30):
        wanted = (np.diff(value) / widths) ** -0.5
        saved = np.maximum(cash - np.c_[wanted, cash[:, -1]], 0)
        spent = np.maximum(np.c_[cash[:, 0], wanted] - cash, 0) * (saved == 0)
        up, down = (saved / np.r_[widths, 1]).ravel(), (spent / np.r_[1, widths]).ravel()
        generator = sp.diags([down[1:], -up - down, up[:-1]], [-1, 0, 1]) + shocks
        eaten, eye = cash - saved + spent, sp.eye(2 * nodes)
        step = sp.linalg.spsolve(
            (0.051 * eye - generator).tocsc(), (value / 1e3 - 1 / eaten).ravel()
        )
        value = step.reshape(2, nodes)
    masses = sp.linalg.spsolve((1e-7 * eye - generator.T).tocsc(), np.ones(2 * nodes))
    return a, eaten, (masses / masses.sum()).reshape(2, nodes)


def test_two_incomes_match_an_upwind_scheme():
    grid, (assets, eaten, masses) = solve_grid(household(0.03)), upwind(0.03)
    x = np.array([LIMIT, -0.14, 0, 0.3, 1])
    for income, right in zip(INCOMES, eaten, strict=True):
        found = grid.control(x[:, None], parameters=income)[:, 0]
        np.testing.assert_allclose(found, np.interp(x, assets, right), rtol=1e-3)
    assert grid.control([LIMIT], parameters=[0.1]) == pytest.approx(0.1 + 0.03 * LIMIT, rel=1e-12)
    found = grid.distribution()
    assert found.shape == grid.values.shape == (2, len(grid.axes[0])) and grid.meets_tolerance
    np.testing.assert_allclose(found.sum(1), [0.4, 0.6], atol=1e-6)
    assert found.sum(0) @ grid.axes[0] == pytest.approx(masses.sum(0) @ assets, abs=5e-4)
    assert (grid.values < 0).all() and grid.gradient([0], parameters=[0.1]) > 0


def test_income_that_switches_fast_has_a_stationary_distribution():
    grid = solve_grid(household(0.04, switching=[[0, 30], [20, 0]]))
    masses, assets = grid.distribution(), grid.axes[0]
    np.testing.assert_allclose(masses.sum(1), [0.4, 0.6], atol=1e-6)
    eaten = np.array([grid.control(assets[:, None], parameters=y)[:, 0] for y in INCOMES])
    assert np.sum(masses * (INCOMES + 0.04 * assets - eaten)) == pytest.approx(0, abs=1e-4)


def test_a_warm_start_and_a_pickle_give_the_same_answer():
    cold = solve_grid(household(0.035))
    warm = solve_grid(
        household(0.035), start=pickle.loads(pickle.dumps(solve_grid(household(0.03))))
    )
    x = np.linspace(LIMIT, 1, 9)[:, None]
    for grid in (warm, pickle.loads(pickle.dumps(cold))):
        np.testing.assert_allclose(
            grid.control(x, parameters=[0.2]), cold.control(x, parameters=[0.2]), rtol=3e-4
        )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"switching": [[0, -1], [1, 0]]}, r"switching\[0, 1\]"),
        ({"switching": [[0.5, 0.5], [0.5, 0.5]]}, "row 0 of switching"),
        ({"switching": np.zeros((3, 3))}, "switching"),
        ({"parameters": Box(0.1, 0.2)}, "one for each regime"),
        ({"switching": None}, "cannot take parameters"),
        ({"noise": 0.1}, "reflect"),
    ],
)
def test_what_has_no_meaning_is_refused(settings, cause):
    with pytest.raises(cv.InputError, match=cause):
        solve_grid(household(0.03, **settings))


def test_wealth_that_grows_for_ever_has_no_stationary_distribution():
    with pytest.raises(cv.InputError, match="no stationary"):
        solve_grid(household(0.08), effort=0.1).distribution()


def test_an_american_put_matches_a_binomial_tree():
    steps, up = 4000, np.exp(0.2 / 4000**0.5)
    chance = (np.exp(0.06 / steps) - 1 / up) / (up - 1 / up)
    value = np.zeros(steps + 2)
    for left in range(steps, -1, -1):
        held = np.exp(-0.06 / steps) * (chance * value[1:] + (1 - chance) * value[:-1])
        value = np.maximum(held, 40 - 36 * up ** np.arange(-left, left + 1, 2))
    put = Problem(
        lambda s, u: 0.06 * s,
        lambda s, u: 0,
        noise=lambda s, u: 0.2 * s,
        stopping_cost=lambda s: cv.maximum(40 - s[0], 0),
        objective="maximize",
        horizon=1,
        discount_rate=0.06,
        controls=1,
        control_bounds=(0, 0),
        region=Box(30, 50),
        state_bounds=(0, None),
    )
    grid = solve_grid(put, effort=0.2)
    assert grid.value([36], time=0) == pytest.approx(value[0], rel=3e-4)
    assert grid.stops([[36], [36]], time=[0, 0.99]).tolist() == [False, True]


def test_growth_with_markov_shocks_saves_a_constant_share():
    growth = Problem(
        lambda k, c, z: z * k**0.36 - c,
        lambda k, c, z: np.log(c[0]),
        objective="maximize",
        parameters=[[0.8], [1.0], [1.3]],
        switching=[[0.7, 0.3, 0], [0.1, 0.8, 0.1], [0, 0.5, 0.5]],
        discrete=True,
        discount=0.96,
        controls=1,
        control_bounds=(0, None),
        region=Box(0.02, 0.6),
        state_bounds=(0, None),
    )
    k, z = np.array([[0.02], [0.2], [0.6]]), np.array([[1.3], [0.8], [1.0]])
    found = solve_grid(growth, effort=0.1).control(k, parameters=z)
    np.testing.assert_allclose(found, (1 - 0.36 * 0.96) * z * k**0.36, rtol=5e-4)


@pytest.mark.parametrize("discrete", [False, True])
def test_noise_on_the_state_and_the_control_gives_the_generalised_riccati_law(discrete):
    """One source drives both states, so the noise is correlated and degenerate."""
    A, B = np.array([[-0.2, 0.5], [-0.3, 0.1]]), np.array([[0.3], [1.0]])
    C, D, X = np.array([[0.2, 0], [0.1, 0.2]]), np.array([[0.2], [0.3]]), np.eye(2)
    for _ in range(3000):
        if discrete:
            K = linalg.solve(
                1 + 0.9 * (B.T @ X @ B + D.T @ X @ D), 0.9 * (B.T @ X @ A + D.T @ X @ C)
            )
            X = np.eye(2) + K.T @ K + 0.9 * sum(M.T @ X @ M for M in (A - B @ K, C - D @ K))
        else:
            K = linalg.solve(1 + D.T @ X @ D, B.T @ X + D.T @ X @ C)
            drift, spread = X @ (A - B @ K), C - D @ K
            X = X + 0.02 * (np.eye(2) + K.T @ K + drift + drift.T + spread.T @ X @ spread - 0.3 * X)
    problem = Problem(
        lambda x, u: A @ x + B @ u,
        lambda x, u: x @ x + u @ u,
        noise=lambda x, u: (C @ x + D @ u)[:, None],
        controls=1,
        region=Box([-1, -1], 1),
        **({"discrete": True, "discount": 0.9} if discrete else {"discount_rate": 0.3}),
    )
    x, grid = np.random.default_rng(0).uniform(-1, 1, (32, 2)), solve_grid(problem, effort=0.1)
    np.testing.assert_allclose(grid.control(x), -x @ K.T, atol=5e-3)
    np.testing.assert_allclose(grid.value(x), np.sum(x @ X * x, axis=1), atol=5e-3)


@pytest.mark.parametrize("seed", range(12))
def test_every_well_is_found_however_narrow(seed):
    rng = np.random.default_rng(seed)
    wells, steepness = rng.uniform(-1.8, 1.8, rng.integers(2, 5)), 10 ** rng.uniform(-1, 1.5)

    def speed(x):
        return np.tanh(steepness * np.prod([x - well for well in wells], axis=0))

    problem = Problem(
        lambda x, u: u, lambda x, u: speed(x[0]) ** 2 + u @ u, controls=1, region=Box(-2, 2)
    )
    x = np.linspace(-2, 2, 40001)
    paid = integrate.cumulative_trapezoid(2 * abs(speed(x)), x, initial=0)
    exact = abs(paid[:, None] - np.interp(wells, x, paid)).min(axis=1)
    assert abs(solve_grid(problem).value(x[:, None]) - exact).max() < 0.002 * exact.max()


@pytest.mark.parametrize("dividend", [0.03, 0.005, 0.001])
def test_a_perpetual_call_is_not_exercised_for_want_of_room(dividend):
    call = Problem(
        lambda s, u: (0.05 - dividend) * s,
        lambda s, u: 0,
        noise=lambda s, u: 0.3 * s,
        stopping_cost=lambda s: cv.maximum(s[0] - 100, 0),
        objective="maximize",
        discount_rate=0.05,
        controls=1,
        control_bounds=(0, 0),
        region=Box(70, 130),
        state_bounds=(0, None),
    )
    power = np.roots([0.045, 0.005 - dividend, -0.05]).max()
    threshold = 100 * power / (power - 1)
    exact = (threshold - 100) * (100 / threshold) ** power
    assert solve_grid(call).value([100]) == pytest.approx(exact, rel=1e-4)


def test_an_expectation_across_a_kink_gives_the_base_stock():
    stock = Problem(
        lambda x, u: x + u - 100,
        lambda x, u: cv.maximum(x[0], -9 * x[0]),
        noise=20,
        discrete=True,
        discount=0.95,
        controls=1,
        control_bounds=(0, None),
        region=Box(-60, 100),
    )
    grid, safety = solve_grid(stock, effort=0.2), stats.norm.ppf(0.9)
    assert grid.value([0]) == pytest.approx(19 * 200 * stats.norm.pdf(safety), rel=2e-3)
    assert grid.control([0]) == pytest.approx(100 + 20 * safety, rel=5e-3)


def retiree(aversion, volatility=0.18, bequest=0.0):
    """Merton's life cycle, with its wealth over its spending at each time, and its value."""
    rate, premium, impatience, years = 0.02, 0.04 * (volatility > 0), 0.03, 30

    def utility(c):
        return np.log(c) if aversion == 1 else c ** (1 - aversion) / (1 - aversion)

    problem = Problem(
        lambda w, u: (rate + premium * u[1]) * w - u[0],
        lambda w, u: utility(u[0]),
        noise=(lambda w, u: volatility * u[1] * w) if volatility else 0,
        final_cost=(lambda w: bequest**aversion * utility(w[0])) if bequest else None,
        objective="maximize",
        horizon=years,
        discount_rate=impatience,
        controls=2,
        control_bounds=(0, [None, 2 * (volatility > 0)]),
        region=Box(1e5, 2e6),
        state_bounds=(0, None),
    )
    sure = rate + (premium and premium**2 / (2 * aversion * volatility**2))
    spent = (impatience - (1 - aversion) * sure) / aversion

    def annuity(time):
        return (1 + (spent * bequest - 1) * np.exp(-spent * (years - time))) / spent

    def value(w, time):
        level = annuity(time) * utility(w / annuity(time))
        growth = integrate.quad(lambda t: t * np.exp(-impatience * t), 0, years - time)[0]
        return level + (aversion == 1) * (sure - impatience) * growth

    return problem, annuity, value


WEALTH = np.geomspace(1e5, 2e6, 30)[:, None]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("aversion", "volatility", "effort"),
    [(4, 0.18, 1), (2, 0, 0.3), (1, 0.18, 0.1), (1, 0, 0.1)],
)
def test_a_retiree_with_no_bequest_is_right_at_every_age(aversion, volatility, effort):
    problem, annuity, value = retiree(aversion, volatility)
    grid = solve_grid(problem, effort=effort)
    for time in (0, 15, 29):
        spending = grid.control(WEALTH, time=time)[:, :1]
        np.testing.assert_allclose(spending, WEALTH / annuity(time), rtol=1e-3)
        errors = abs(grid.value(WEALTH, time=time) / value(WEALTH[:, 0], time) - 1)
        assert errors.max() < 2e-3 and errors.mean() < grid.refinement_change


def test_a_value_that_is_rough_only_near_the_horizon_is_warned_of():
    problem, _, value = retiree(8)
    with pytest.warns(cv.hjb.LawWarning, match="raise the effort"):
        grid = solve_grid(problem, effort=0.1)
    early, late = (abs(grid.value([1e6], time=t) / value(1e6, t) - 1) for t in (0, 29))
    assert early < 0.02 < late < grid.refinement_change
    assert "meets_tolerance=False" in repr(grid)


@pytest.mark.filterwarnings("ignore::covalue.hjb.LawWarning")
def test_the_box_holds_the_paths_that_start_late():
    """The state first shrinks and then grows, so only paths that start late leave the region."""
    problem = Problem(
        lambda x, u, t: cv.where(t < 1, -3, 2.5) * x,
        lambda x, u, t: u @ u,
        final_cost=lambda x: x @ x,
        time_dependent=True,
        horizon=2,
        controls=1,
        region=Box(-1, 1),
    )
    grid = solve_grid(problem, effort=0.1)
    assert grid.escaped == 0
    assert grid.value([1], time=1.1) == pytest.approx(np.exp(4.5), rel=0.01)


@pytest.mark.parametrize(
    ("bequest", "max_size", "error"), [(5, None, 1e-3), (0, None, 2e-3), (5, 30_000, 5e-3)]
)
def test_a_table_is_thinned_to_its_accuracy_or_to_a_size(bequest, max_size, error):
    problem, annuity, _ = retiree(4, bequest=bequest)
    law = cv.hjb.solve(problem, max_size=max_size)
    assert law.report.method == "grid" and law.report.size <= (max_size or 300_000)
    for time in (0, 15, 29):
        exact = np.c_[WEALTH / annuity(time), np.full(30, 0.04 / (4 * 0.18**2))]
        np.testing.assert_allclose(law.control(WEALTH, time=time), exact, rtol=error)


def test_a_table_of_megabytes_gives_way_to_a_small_one_that_costs_no_more():
    problem = Problem(
        lambda x, u: [x[1], u[0]],
        lambda x, u: u @ u,
        final_cost=lambda x: 10 * x @ x,
        horizon=3,
        controls=1,
        region=Box([-2, -0.5], [2, 0.5]),
        state_bounds=([None, -0.5], [None, 0.5]),
    )
    report = cv.hjb.solve(problem, method="grid").report
    assert report.size <= 600_000 and report.gap.p90 < 2e-3


def test_a_thinned_value_still_rests_at_the_equilibrium():
    A, B = np.eye(2, k=1), np.array([[0.0], [1.0]])
    problem = Problem(
        lambda x, u: A @ x + B @ u, lambda x, u: x @ x + u @ u, controls=1, region=Box([-1, -1], 1)
    )
    law = cv.hjb.solve(problem, method="grid", max_size=5000)
    x = np.array([[0, 0], [1e-3, 0], [0.7, -0.4]])
    gain = B.T @ linalg.solve_continuous_are(A, B, np.eye(2), 1)
    assert law.report.size <= 5000
    np.testing.assert_allclose(law.control(x), -x @ gain.T, rtol=0.02, atol=1e-12)


@pytest.mark.parametrize(("max_size", "cause"), [(100, "smallest law"), (3600, "costs over")])
def test_a_size_that_leaves_no_good_law_is_refused(max_size, cause):
    with pytest.raises(cv.InputError, match=f"max_size .* {cause}"):
        cv.hjb.solve(retiree(4)[0], method="grid", effort=0.1, max_size=max_size)
