//! Fits to records whose paths have closed forms.

use deep_control::identify::{Identified, Plant, Run};
use deep_control::{Activation, Architecture, Error, Mat, Network};
use proptest::prelude::*;

use crate::{cases, largest_gap, normal};

/// `x'' + 2 p[1] x' + p[0] x = 0`, of which the position is seen.
pub fn spring(guess: &[f64]) -> Result<Plant, Error> {
    let plant = Plant::trace(2, 0, guess, |x, _, p| {
        let [stiffness, decay] = [0, 1].map(|j| p.get(j).copied().unwrap_or_default());
        [x[1], -stiffness * x[0] - 2.0 * decay * x[1]]
    });
    plant?.observing(|x, _| [x[0]])
}

/// The position of a spring that swings at three radians a second, with its times.
pub fn swing(points: usize, noise: f64, seed: u64) -> (Vec<f64>, Mat<f64>) {
    let times: Vec<f64> = (0..points).map(|k| 0.1 * k as f64 + 0.04 * (k as f64).sin()).collect();
    let draws = normal(points, 1, seed);
    let position =
        |k: usize, _| (-0.1 * times[k]).exp() * (3.0 * times[k]).cos() + noise * draws[(k, 0)];
    let position = Mat::from_fn(points, 1, position);
    (times, position)
}

const TRUTH: [f64; 2] = [9.01, 0.1];

fn fitted(plant: &Plant, (times, position): &(Vec<f64>, Mat<f64>)) -> Identified {
    plant.identify(&[Run::new(times, position.as_ref(), &[1.0, 0.0])]).unwrap()
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn neither_the_guess_nor_the_units_change_the_fit(
        off in [-1.5..1.5f64, -1.5..1.5], second in -6..6, metre in -9..9, origin in 0.0..1e3,
    ) {
        let record = swing(150, 0.05, 1);
        let plain = fitted(&spring(&TRUTH).unwrap(), &record);
        let (second, metre) = (10f64.powi(second), 10f64.powi(metre));
        let units = [second.powi(-2), second.recip()];
        let guess = [0, 1].map(|j| TRUTH[j] * units[j] * off[j].exp());
        let times: Vec<f64> = record.0.iter().map(|time| (origin + time) * second).collect();
        let (position, x0) = (&record.1 * metre, [metre, 0.0]);
        let run = Run::new(&times, position.as_ref(), &x0);
        let fit = spring(&guess).unwrap().identify(&[run]).unwrap();
        for (j, unit) in units.into_iter().enumerate() {
            let error = plain.standard_errors[j];
            prop_assert!((fit.parameters()[j] / unit - plain.parameters()[j]).abs() < 0.1 * error);
            prop_assert!((fit.standard_errors[j] / unit / error - 1.0).abs() < 0.01);
        }
    }

    #[test]
    fn a_stiff_chain_gives_up_both_its_rates(quick in 1e2..1e6f64) {
        let times: Vec<f64> = (0..30).map(|k| f64::from(k.min(1)) * 1e-7 * 1.9f64.powi(k)).collect();
        let middle = |t: f64| quick / (quick - 0.5) * ((-0.5 * t).exp() - (-quick * t).exp());
        let seen = Mat::from_fn(30, 1, |k, _| middle(times[k]));
        let chain = Plant::trace(2, 0, &[3.0 * quick, 2.0], |x, _, p| {
            [-p[0] * x[0], p[0] * x[0] - p[1] * x[1]]
        });
        let run = Run { fit_x0: false, ..Run::new(&times, seen.as_ref(), &[1.0, 0.0]) };
        let fit = chain.unwrap().observing(|x, _| [x[1]]).unwrap().identify(&[run]).unwrap();
        prop_assert!(largest_gap(&[fit.parameters()[0] / quick, fit.parameters()[1]], &[1.0, 0.5]) < 1e-5);
    }
}

#[test]
fn standard_errors_are_the_spread_of_the_fits() {
    let plant = spring(&[5.0, 0.5]).unwrap();
    let fits: Vec<_> = (0..100).map(|seed| fitted(&plant, &swing(100, 0.1, seed))).collect();
    for (j, truth) in TRUTH.into_iter().enumerate() {
        let score = |fit: &Identified| (fit.parameters()[j] - truth) / fit.standard_errors[j];
        let mean = |power: i32| fits.iter().map(|fit| score(fit).powi(power)).sum::<f64>() / 100.0;
        assert!(mean(1).abs() < 0.35 && (0.6..1.5).contains(&mean(2)), "{} {}", mean(1), mean(2));
    }
}

#[test]
fn a_bound_holds_and_the_other_constant_adapts() {
    let record = swing(100, 0.01, 0);
    let within = |low: f64, high: f64| {
        let plant = spring(&[6.0, high]).unwrap().with_bounds(&[0.0, low], &[99.0, high]);
        fitted(&plant.unwrap(), &record)
    };
    let (bounded, fixed) = (within(0.15, 1.0), within(0.15, 0.15));
    assert!(largest_gap(bounded.parameters(), fixed.parameters()) < 2e-3);
    assert_eq!((bounded.parameters()[1], fixed.standard_errors[1]), (0.15, 0.0));
    assert!((within(0.0, 1.0).parameters()[1] - 0.1).abs() < 0.005);
}

#[test]
fn growth_over_many_orders_is_one_path() {
    let (times, noise) = ((0..200).map(f64::from).collect::<Vec<_>>(), normal(200, 1, 3));
    let logs = Mat::from_fn(200, 1, |k, _| 0.15 * times[k] + 0.1 * noise[(k, 0)]);
    let growth = Plant::trace(1, 0, &[0.05], |x, _, p| [p[0] * x[0]]).unwrap();
    let run = Run::new(&times, logs.as_ref(), &[2.0]);
    let fit = growth.observing(|x, _| [x[0].ln()]).unwrap().identify(&[run]).unwrap();
    let moment =
        |of: &dyn Fn(usize) -> f64| (0..200).map(|k| (times[k] - 99.5) * of(k)).sum::<f64>();
    let slope = moment(&|k| logs[(k, 0)]) / moment(&|k| times[k]);
    assert!((fit.parameters()[0] - slope).abs() < 0.1 * fit.standard_errors[0]);
}

#[test]
fn a_grey_box_finds_the_damping_and_simulates() {
    let architecture = Architecture::plain(1, &[3], 1, Activation::Tanh).unwrap();
    let plant =
        Plant::grey_box(2, 0, &[6.0], &Network::random(&architecture, 0), |x, _, p, net| {
            [x[1], -p[0] * x[0] - net(&[x[1] / 3.0])[0]]
        });
    let record = swing(200, 0.003, 0);
    let fit = fitted(&plant.unwrap().observing(|x, _| [x[0]]).unwrap(), &record);
    let rates = fit.plant.dynamics().unwrap().at(&[&[0.5, 1.0], &[]]);
    assert!(largest_gap(&rates, &[1.0, -4.705]) < 0.02, "{rates:?}");
    let path = fit.plant.simulate(&record.0, &[1.0, -0.1], None).unwrap();
    assert!((path.subcols(0, 1) - swing(200, 0.0, 0).1).norm_max() < 0.01);
}

#[test]
fn a_path_that_blows_up_is_an_error_that_says_when() {
    let plant = Plant::trace(1, 0, &[1.0], |x, _, p| [p[0] * x[0] * x[0]]).unwrap();
    let outcome = plant.simulate(&[0.0, 0.5, 0.9, 1.5], &[1.0], None);
    assert!(matches!(outcome, Err(Error::Unintegrable { time: 0.9, .. })), "{outcome:?}");
}
