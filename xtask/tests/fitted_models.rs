//! What one crate has fitted is part of another crate's model, through a traced function.

use core_linalg::trace::Function;
use deep_control::identify::{Plant, Run};
use deep_control::{Activation, Architecture, Mat, Network};
use hjb_deterministic::{Problem, Quantity, Region, solve};
use mdp::{Model, Objective, Sizes, Step};
use sgd_meanfield::{Ensemble, Noise, Sde};
use supervised_kernel::{Data, FeatureRidge, KernelRidge};

/// A function of one number from each kind of model.
fn fits() -> anyhow::Result<Vec<Function>> {
    let x = Mat::from_fn(9, 1, |i, _| i as f64 / 2.0 - 2.0);
    let y = Mat::from_fn(9, 1, |i, _| (-x[(i, 0)] / 2.0).exp());
    let rows = Data::new(x.as_ref(), y.as_ref());
    let (kernel, features) =
        (KernelRidge::default().fit(&rows)?, FeatureRidge::default().fit(&rows)?);
    let network = Network::random(&Architecture::plain(1, &[3], 1, Activation::Tanh)?, 0);
    let decay = Plant::trace(1, 0, &[1.0], |x, _, p| [-p[0] * x[0]])?;
    let rates =
        decay.identify(&[Run::new(x.col_as_slice(0), y.as_ref(), &[2.0])])?.plant.dynamics()?;
    let region = Region::between(&[-1.0], &[1.0])?;
    let law = solve(
        &Problem::builder(region, 1).trace(|_, u| [u[0]], |x, u| x[0] * x[0] + u[0] * u[0])?,
    )?;
    let of_state = |law: Function| Function::trace([1], |[x]| law.call(&[x, &[0.0.into()], &[]]));
    Ok(vec![
        kernel.traced()?,
        kernel.traced_variance()?,
        features.traced()?,
        features.traced_variance()?,
        network.function()?,
        Function::trace([1], |[x]| rates.call(&[x, &[]]))?,
        of_state(law.traced(Quantity::Control)?)?,
        of_state(law.traced(Quantity::Value)?)?,
    ])
}

#[test]
fn every_fit_is_part_of_a_problem_an_sde_and_a_step() -> anyhow::Result<()> {
    for fit in fits()? {
        let at = |x: f64| fit.at(&[&[x]])[0];
        // A variance near zero is a difference of numbers of order one, and has their rounding.
        let close = |found: f64, right: f64| {
            assert!((found - right).abs() <= 1e-6 * right.abs() + 1e-12, "{found} is not {right}");
        };

        let problem = Problem::builder(Region::between(&[-1.0], &[1.0])?, 1)
            .discount_rate(1.0)
            .diffusion(|now| fit.call(&[now.x]))
            .trace(|x, u| [u[0] + fit.call(&[x])[0]], |x, u| u[0] * u[0] + fit.call(&[x])[0])?;
        let (x, u) = (Mat::full(1, 1, 0.5), Mat::zeros(1, 1));
        close(problem.dynamics(x.as_ref(), u.as_ref())?[(0, 0)], at(0.5));
        close(problem.cost(x.as_ref(), u.as_ref())?[(0, 0)], at(0.5));
        assert_eq!(problem.sources(), 1);

        let sde = Sde::new(&fit, &Noise::Scalar(0.0))?;
        let once = Ensemble { paths: 2, tolerance: Some(f64::INFINITY), ..Ensemble::default() };
        close(once.simulate(&sde, [0.5], 1.0, 1)?.last[(0, 0)], 0.5 + at(0.5));

        let step = Step::new(Sizes::new(&[2], &[1], &[1]), |s, _, _| {
            ([s[0]], fit.call(&[&[s[0] / 2.0]])[0], 1.0.into())
        })?;
        close(Model::from_step(step, Objective::Minimize)?.solve(0.5)?.values[1], 2.0 * at(0.5));
    }
    Ok(())
}
