//! Every entry point, with each argument spoiled.

use core_linalg::hostile::{Spoiler, calls};
use faer::Mat;
use hjb_deterministic::riccati::Time::{Continuous, Discrete};
use hjb_deterministic::riccati::{
    Contraction, Error, Iteration, Kalman, Lyapunov, Regulator, Source, Sparse, Sylvester, Time,
    time_varying, zero_order_hold,
};

use crate::plants::*;

/// Runs `job` on a regulator that has every option.
fn with_regulator<T>(
    spoil: &Spoiler,
    time: Time,
    states: usize,
    job: impl FnOnce(Regulator) -> Result<T, Error>,
) -> Result<T, Error> {
    let Plant { a, b, q, r } = Plant::random(states, 2, 0);
    let (s, e) = (&b * 0.01, identity(states) * 2.0);
    let [a, b, q, r, s, e] = [a, b, q, r, s, e].map(|m| spoil.matrix(m.as_ref()));
    let regulator = Regulator::new(time, a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref())?
        .with_cross_term(s.as_ref())?
        .with_descriptor(e.as_ref())?;
    job(match time {
        Continuous => regulator.with_discount_rate(spoil.number(9.0))?,
        Discrete => regulator.with_discount(spoil.number(0.9))?,
    })
}

fn square(spoil: &Spoiler, order: usize) -> Mat<f64> {
    spoil.matrix(identity(order).as_ref())
}

#[test]
fn algebraic_equations() {
    for (time, n) in TIMES.into_iter().flat_map(|time| [(time, 3), (time, 9)]) {
        calls(|spoil| {
            let solution =
                with_regulator(spoil, time, n, |r| r.solve_from(square(spoil, n).as_ref()))?;
            solution.poles().map(|poles| (solution, poles))
        });
        calls(|spoil| with_regulator(spoil, time, n, |r| r.solve_least_cost()));
        calls(|spoil| {
            let [c, d] = [n, 2].map(|width| spoil.matrix((gaussian(n, width, 0) * 0.01).as_ref()));
            let source = Source { state: c.as_ref(), input: d.as_ref() };
            with_regulator(spoil, time, n, |r| r.solve_with_noise(&[source]))
        });
    }
}

#[test]
fn horizons() {
    calls(|spoil| {
        let (steps, terminal, mut last) = (spoil.count(4), square(spoil, 3), Mat::new());
        let keep = |_, x: &Mat<f64>, _: &Mat<f64>| last.clone_from(x);
        with_regulator(spoil, Discrete, 3, |r| r.each_step(steps, terminal.as_ref(), keep))?;
        Ok::<_, Error>(last)
    });
    calls(|spoil| {
        with_regulator(spoil, Discrete, 3, |r| {
            r.over_steps(spoil.count(4), square(spoil, 3).as_ref())
        })
    });
    calls(|spoil| {
        let (plant, terminal) = (Plant::random(3, 1, 1), square(spoil, 3));
        with_regulator(spoil, Discrete, 3, |r| {
            time_varying(&[r, plant.regulator(Discrete)], terminal.as_ref())
        })
    });
    calls(|spoil| {
        let (times, terminal) = (spoil.vector(&[-1.0, 0.5, 2.0]), square(spoil, 3));
        with_regulator(spoil, Continuous, 3, |r| r.over_times(&times, terminal.as_ref()))
    });
}

#[test]
fn systems() {
    for (time, n) in TIMES.into_iter().flat_map(|time| [(time, 3), (time, 11)]) {
        let Plant { a, b, q, r } = Plant::random(n, 2, 0);
        calls(|spoil| {
            let [a, q] = [&a, &q].map(|m| spoil.matrix(m.as_ref()));
            let equation = Lyapunov::new(time, a.as_ref(), q.as_ref())?;
            Ok::<_, Error>([equation.cost()?, equation.covariance()?])
        });
        calls(|spoil| {
            let [a, q, e] = [&a, &q, &(identity(n) * 2.0)].map(|m| spoil.matrix(m.as_ref()));
            Lyapunov::new(time, a.as_ref(), q.as_ref())?.with_descriptor(e.as_ref())?.cost()
        });
        calls(|spoil| {
            let [a, r, b] = [&a, &r, &b].map(|m| spoil.matrix(m.as_ref()));
            Sylvester::new(time, a.as_ref(), r.as_ref(), b.as_ref())?.solve()
        });
        calls(|spoil| {
            let [a, b, w, v, cross] =
                [&a, &b, &q, &r, &(&b * 0.01)].map(|m| spoil.matrix(m.as_ref()));
            let kalman = Kalman::new(time, a.as_ref(), b.transpose(), w.as_ref(), v.as_ref())?;
            kalman.with_correlation(cross.as_ref())?.solve()
        });
        calls(|spoil| {
            let [a, b] = [&a, &b].map(|m| spoil.matrix(m.as_ref()));
            zero_order_hold(a.as_ref(), b.as_ref(), spoil.number(0.5))
        });
    }
}

#[test]
fn sparse_plants() {
    let Plant { a, b, r, .. } = Plant::random(6, 2, 0);
    let a = &a * (0.3 / spectral_norm(&a)) - identity(6) * 0.5;
    calls(|spoil| {
        let [a, e] = [&a, &identity(6)].map(|m| sparse(&spoil.matrix(m.as_ref())));
        let [b, c, r] = [b.as_ref(), b.transpose(), r.as_ref()].map(|m| spoil.matrix(m));
        let plant = Sparse::new(a.as_ref())?.with_descriptor(e.as_ref())?;
        let gramians =
            [plant.cost(Continuous, c.as_ref())?, plant.covariance(Discrete, b.as_ref())?];
        let discounted = plant.with_discount_rate(spoil.number(0.1))?;
        Ok::<_, Error>((gramians, discounted.regulator(b.as_ref(), c.as_ref(), r.as_ref())?))
    });
}

#[test]
fn the_surveys_iterations() {
    let run = |spoil: &Spoiler, mut iteration: Iteration| {
        let first = (iteration.step()?, iteration.predicted_rate()?);
        iteration.restart(square(spoil, 3).as_ref())?;
        Ok((first, iteration.solve(spoil.number(1e-9), spoil.count(50))?))
    };
    calls(|spoil| with_regulator(spoil, Continuous, 3, |r| Contraction::new(&r)));
    calls(|spoil| {
        let (start, shift) = (square(spoil, 3), Some(spoil.number(0.5)));
        with_regulator(spoil, Continuous, 3, |r| {
            run(spoil, Iteration::shifted(&r, start.as_ref(), shift)?)
        })
    });
    calls(|spoil| {
        let gain = spoil.matrix((gaussian(2, 3, 0) * 0.1).as_ref());
        with_regulator(spoil, Continuous, 3, |r| {
            run(spoil, Iteration::newton_kleinman(&r, gain.as_ref())?)
        })
    });
}
