"""Pictures and tables show a result's own numbers, with its limits, and names that stay text."""

import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import covalue as cv

MARKUP = ["$\\frac{ */ <script>&\n#error ??/", 'speed "v" \\']
CART = cv.hjb.Problem(
    lambda x, u: [x[0] + 0.2 * x[1], x[1] + 0.2 * u[0]],
    lambda x, u: x @ x + 0.1 * u @ u,
    controls=1,
    region=cv.hjb.Box([-2, -0.5], [2, 0.5]),
    control_bounds=(-1, 1),
    state_bounds=([-np.inf, -0.6], [np.inf, 0.6]),
    discrete=True,
    horizon=20,
    state_names=MARKUP,
    control_names=["force"],
)
LAG = cv.hjb.Problem(
    lambda x, u: [x[1], u[0] - x[1]],
    lambda x, u: x @ x + u @ u,
    controls=1,
    region=cv.hjb.Box([-1, -1], [1, 1]),
    state_bounds=([-np.inf, -9], [np.inf, 9]),
    state_names=MARKUP,
)


@pytest.fixture(autouse=True)
def every_figure_renders():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def limits(axes):
    return sorted(line.get_ydata()[0] for line in axes.lines if line.get_linestyle() == "--")


def test_a_plan_is_drawn_with_its_names_and_limits():
    plan = cv.hjb.plan(CART, [2, 0])
    position, speed, force = plan.plot().axes
    assert [axes.get_ylabel() for axes in (position, speed, force)] == [*MARKUP, "force"]
    np.testing.assert_array_equal(speed.lines[0].get_xydata().T, [plan.times, plan.states[:, 1]])
    np.testing.assert_array_equal(force.lines[0].get_ydata()[:-1], plan.controls[:, 0])
    assert force.lines[0].get_drawstyle() == "steps-post"
    assert [limits(position), limits(speed), limits(force)] == [[], [-0.6, 0.6], [-1, 1]]


def test_a_plane_takes_names_and_shades_an_obstacle():
    problem = cv.hjb.Problem(
        lambda x, u: x + 0.1 * u,
        lambda x, u: x @ x + u @ u,
        controls=2,
        region=cv.hjb.Box([-4, -1], [0, 1]),
        constraints=lambda x, u: [0.25 - (x[0] + 2) ** 2 - x[1] ** 2, u[0] - 5],
        discrete=True,
        horizon=30,
        state_names=["east", "north"],
    )
    plan = cv.hjb.plan(problem, [-4, 0.1])
    (axes,) = plan.plot(["east", 1]).axes
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), plan.states)
    (shade,) = axes.collections[0].get_paths()
    assert shade.contains_point([-2, 0.1]) and not shade.contains_point([-1.3, 0.1])
    with pytest.raises(cv.InputError, match=r"plane is .*'east', 'north'"):
        plan.plot(["east", "up"])


def test_a_law_is_drawn_over_a_line_of_its_region():
    law = cv.hjb.solve(LAG, method="lqr")
    control, value = law.plot(LAG, [1], at=[0.3, 0]).axes
    speeds, drawn = control.lines[0].get_xydata().T
    states = np.c_[np.full_like(speeds, 0.3), speeds]
    np.testing.assert_array_equal(drawn, law.control(states)[:, 0])
    np.testing.assert_array_equal(value.lines[0].get_ydata(), law.value(states))
    assert (speeds[0], speeds[-1], control.get_xlabel()) == (-1, 1, MARKUP[1])


def test_a_decision_process_is_drawn_over_its_states():
    rng = np.random.default_rng(0)
    model = cv.mdp.Model.from_arrays(rng.dirichlet(np.ones(5), (5, 2)), costs=rng.random((5, 2)))
    solution = model.solve(0.9)
    value, action = solution.plot().axes
    np.testing.assert_array_equal(value.lines[0].get_ydata(), solution.values)
    np.testing.assert_array_equal(action.lines[0].get_ydata(), solution.policy)


def test_a_fit_is_drawn_through_its_rows():
    table = pd.DataFrame({MARKUP[0]: [3.0, 1, 2, 0, 4], "y": [9.0, 1, 4, 0, 16]})
    x, y = table[MARKUP[:1]], table["y"]
    fit = cv.kernel.KernelRidge().fit(x, y)
    (axes,) = fit.plot(x, y).axes
    readings, curve = axes.lines
    np.testing.assert_array_equal(readings.get_ydata(), np.sort(y))
    np.testing.assert_array_equal(curve.get_ydata(), fit.predict(x)[np.argsort(y)])
    assert axes.get_xlabel() == MARKUP[0]


def test_names_stay_text_in_a_table_and_in_c(tmp_path):
    law = cv.hjb.solve(LAG, method="lqr")
    cells = [cell.text for cell in ElementTree.XML(f"<p>{law._repr_html_()}</p>").iter("td")]
    assert law.report.breaches[0].limit in cells and "speed" in law.report.breaches[0].limit

    law.save(tmp_path / "law")
    (tmp_path / "law.c").write_text(source := cv.hjb.Law.load(tmp_path / "law").to_c("lag"))
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "-c", "law.c"], cwd=tmp_path, check=True)
    assert '/* state[1]: speed "v"' in source


def test_an_error_uses_the_names():
    with pytest.raises(cv.NoSolutionError, match="speed"):
        cv.hjb.plan(CART, [0, 2])
    with pytest.raises(cv.InputError, match="state_names"):
        cv.hjb.Problem(
            lambda x, u: u, lambda x, u: u @ u, controls=1, region=[[0], [1]], state_names=MARKUP
        )
