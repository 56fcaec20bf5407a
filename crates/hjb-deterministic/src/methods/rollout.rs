//! Turns a network's law into a [`Rollout`], by tracing one step of the plant and its adjoint.

use core_linalg::dynamics::Scheme;
use core_linalg::trace::{self, Expr, Function};

use crate::Error;
use crate::law::{Activations, Network, Policy, Rollout};
use crate::local::frame::Frame;

/// The steps of a rollout. By their end most paths are where the network is much nearer to right.
const DEPTH: usize = 24;

/// A step is this share of the quickest time constant. The control is held over it.
const STEP: f64 = 0.25;

/// The network's curvature is a difference of its gradient, over this share of a displacement. A
/// smaller share would be lost to rounding in `float`.
const DIFFERENCE: f64 = 1.0 / 64.0;

/// A correction is faded out once it is this share of the network's gradient. Beside a border between
/// two routes the true gradient is so steep that the closed loop would be stiff, and far outside the
/// region the steps are unstable.
const TRUST: f64 = 0.8;

/// The rollout of `network`, if the best control has a formula that can be differentiated.
pub fn propose(frame: &Frame, network: &Network) -> Result<Option<Policy>, Error> {
    let (problem, n) = (frame.problem, network.states());
    let Some(best) = problem.minimizer().function() else { return Ok(None) };
    let (stage, step) = (problem.stage(Scheme::Rk4, 1)?, STEP / frame.fastest);
    let keep = (-problem.discount_rate() * step).exp();
    // The next state, and then the step's cost.
    let follow = |x: &[Expr], p: &[Expr]| {
        let x = network.wrap(x);
        stage.call(&[&x, &best.call(&[&x, p]), &[0.0.into()], &[], &[], &[step.into()]])
    };
    let joined = |partial: &[Expr], probed: &[Expr]| -> Vec<Expr> {
        partial.iter().zip(probed).map(|(partial, probed)| partial + probed / DIFFERENCE).collect()
    };
    let retreat_less = |bias: &[f64]| {
        Function::trace([n; 4], |[x, p, partial, probed]| {
            let later = joined(partial, probed).into_iter().map(|adjoint| keep * adjoint);
            let weights: Vec<Expr> = later.chain([1.0.into()]).collect();
            let pull = trace::vjp(&follow(x, p), &weights, &[x, p].concat());
            let probe = (0..n).map(|i| x[i] + DIFFERENCE * pull[n + i]);
            probe.chain((0..n).map(|i| pull[i] - p[i] / DIFFERENCE - bias[i])).collect::<Vec<_>>()
        })
    };

    // The step's error is taken out at the equilibrium, so that the law rests exactly there.
    let (rest, zeros) = (&network.origin.state, vec![0.0; n]);
    let gradient = |x: &[f64]| {
        let mut gradient = zeros.clone();
        network.gradients(x, &mut gradient, &mut Activations::default());
        gradient
    };
    let costate = gradient(rest);
    let back = retreat_less(&zeros)?.at(&[rest, &costate, &costate, &zeros]);
    let probed = gradient(&back[..n]);
    let bias: Vec<f64> =
        (0..n).map(|i| back[n + i] + probed[i] / DIFFERENCE - costate[i]).collect();

    let act = Function::trace([n; 4], |[x, p, partial, probed]| {
        let change: Vec<Expr> =
            joined(partial, probed).iter().zip(p).map(|(new, old)| new - old).collect();
        let square = |v: &[Expr]| {
            v.iter().zip(&frame.spreads).map(|(v, &unit)| (v * unit).powi(2)).sum::<Expr>()
        };
        let share = 1.0 / (1.0 + (square(&change) / (TRUST * TRUST * square(p))).powi(2));
        // The comparison also fails for NaN.
        let costate = |i: usize| share.gt(0.0).select(p[i] + share * change[i], p[i]);
        best.call(&[x, &(0..n).map(costate).collect::<Vec<_>>()])
    })?;
    Ok(Some(Policy::Rollout(Box::new(Rollout {
        network: network.clone(),
        depth: DEPTH,
        advance: Function::trace([n; 2], |[x, p]| follow(x, p).into_iter().take(n))?,
        retreat: retreat_less(&bias)?,
        act,
    }))))
}
