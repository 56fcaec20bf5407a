//! Stating a problem.

use std::sync::{Arc, OnceLock};

use core_linalg::check::{self, InputError};
use core_linalg::trace::{Expr, Function};
use faer::Mat;

use super::model::{BlackBox, Equations};
use super::{Model, Parts, Problem, Region, probe};
use crate::Error;
use crate::hamiltonian::{Controls, Minimizer};

/// The constant matrix σ of `dx = g dt + σ dw`.
#[derive(Clone, Debug)]
pub enum Noise {
    /// Independent noise of one strength on every state.
    Scalar(f64),
    /// Independent noise, with a strength for each state.
    Diagonal(Vec<f64>),
    /// A row for each state, and a column for each Brownian motion.
    Matrix(Mat<f64>),
}

impl Noise {
    fn matrix(&self, states: usize) -> Result<Option<Mat<f64>>, InputError> {
        let strengths = match self {
            Self::Scalar(strength) => &vec![*strength; states],
            Self::Diagonal(strengths) => strengths,
            Self::Matrix(matrix) => {
                check::matrix("noise", matrix.as_ref(), states, matrix.ncols())?;
                return Ok((matrix.norm_max() > 0.0).then(|| matrix.clone()));
            }
        };
        check::length("noise", strengths.len(), states)?;
        strengths.iter().try_for_each(|&strength| check::non_negative("noise", strength))?;
        let diagonal =
            || Mat::from_fn(states, states, |i, j| if i == j { strengths[i] } else { 0.0 });
        Ok(strengths.iter().any(|&strength| strength > 0.0).then(diagonal))
    }
}

/// The settings of a [`Problem`]. Giving the model ends it, and checks everything.
#[derive(Clone, Debug)]
#[must_use]
pub struct ProblemBuilder {
    region: Region,
    controls: usize,
    discount_rate: f64,
    bounds: [Vec<f64>; 2],
    periods: Vec<(usize, f64)>,
    noise: Noise,
    state: Option<Vec<f64>>,
    control: Option<Vec<f64>>,
}

impl ProblemBuilder {
    pub(super) fn new(region: Region, controls: usize) -> Self {
        Self {
            region,
            controls,
            discount_rate: 0.0,
            bounds: [vec![f64::NEG_INFINITY], vec![f64::INFINITY]],
            periods: Vec::new(),
            noise: Noise::Scalar(0.0),
            state: None,
            control: None,
        }
    }

    /// The discount rate α, per unit time. The default is zero.
    pub fn discount_rate(self, discount_rate: f64) -> Self {
        Self { discount_rate, ..self }
    }

    /// Bounds on the controls: one for all, or one for each. They may be infinite.
    pub fn control_bounds(self, low: &[f64], high: &[f64]) -> Self {
        Self { bounds: [low.into(), high.into()], ..self }
    }

    /// Declares that the dynamics and the cost repeat in this state, as they do in an angle.
    pub fn periodic(mut self, state: usize, period: f64) -> Self {
        self.periods.push((state, period));
        self
    }

    /// Adds noise, which needs a positive discount rate.
    pub fn noise(self, noise: Noise) -> Self {
        Self { noise, ..self }
    }

    /// Takes the equilibrium at or near this state, instead of searching the region for one.
    pub fn equilibrium(self, state: &[f64]) -> Self {
        Self { state: Some(state.into()), ..self }
    }

    /// The control that holds the equilibrium, or one near it. Searches start from it.
    pub fn equilibrium_control(self, control: &[f64]) -> Self {
        Self { control: Some(control.into()), ..self }
    }

    /// Records `dynamics(x, a)` and `cost(x, a)`, which are called once, on symbols.
    pub fn trace<G: IntoIterator<Item = Expr>>(
        self,
        dynamics: impl FnOnce(&[Expr], &[Expr]) -> G,
        cost: impl FnOnce(&[Expr], &[Expr]) -> Expr,
    ) -> Result<Problem, Error> {
        self.check_size()?;
        let sizes = [self.region.states(), self.controls];
        let dynamics = Function::trace(sizes, |[x, a]| dynamics(x, a))?;
        self.functions(&dynamics, &Function::trace(sizes, |[x, a]| [cost(x, a)])?)
    }

    /// Takes dynamics and a cost that are already traced, as functions of state and control.
    pub fn functions(self, dynamics: &Function, cost: &Function) -> Result<Problem, Error> {
        self.check_size()?;
        let sizes = [self.region.states(), self.controls];
        for (name, function, outputs) in [("dynamics", dynamics, sizes[0]), ("cost", cost, 1)] {
            let arguments = function.arguments();
            check::length(&format!("the argument list of {name}"), arguments.len(), 2)?;
            check::length(&format!("the state of {name}"), arguments[0], sizes[0])?;
            check::length(&format!("the control of {name}"), arguments[1], sizes[1])?;
            check::length(&format!("the result of {name}"), function.outputs(), outputs)?;
        }
        let model =
            Function::trace(sizes, |[x, a]| [dynamics.call(&[x, a]), cost.call(&[x, a])].concat())?;
        self.finish(Equations::traced(model)?)
    }

    /// Takes a black-box model.
    pub fn model(self, model: impl Model + 'static) -> Result<Problem, Error> {
        self.check_size()?;
        let (states, scales) = (self.region.states(), self.region.scales());
        self.finish(Equations::BlackBox(BlackBox { model: Arc::new(model), states, scales }))
    }

    fn check_size(&self) -> Result<(), InputError> {
        check::at_least("controls", self.controls, 1)?;
        let unknowns = 2.0 * self.region.states() as f64 + self.controls as f64;
        check::memory("the problem", 64.0 * unknowns * unknowns)
    }

    fn checked_bounds(&self) -> Result<[Vec<f64>; 2], InputError> {
        let [low, high] = self.bounds.each_ref().map(|bound| match bound[..] {
            [shared] => vec![shared; self.controls],
            _ => bound.clone(),
        });
        check::length("the low control bound", low.len(), self.controls)?;
        check::length("the high control bound", high.len(), self.controls)?;
        for (j, (&low, &high)) in low.iter().zip(&high).enumerate() {
            let name = |side| format!("the {side} bound of control {j}");
            check::range(&name("low"), low, low < f64::INFINITY, "finite or -inf")?;
            let holds = high >= low && high > f64::NEG_INFINITY;
            check::range(&name("high"), high, holds, &format!("at least the low one, {low}"))?;
        }
        Ok([low, high])
    }

    fn checked_periods(&self) -> Result<Vec<Option<f64>>, InputError> {
        let states = self.region.states();
        let mut periods = vec![None; states];
        for &(i, period) in &self.periods {
            check::range("a periodic state", i as f64, i < states, &format!("below {states}"))?;
            check::positive(&format!("the period of state {i}"), period)?;
            periods[i] = Some(period);
        }
        Ok(periods)
    }

    fn finish(self, mut equations: Equations) -> Result<Problem, Error> {
        check::non_negative("discount_rate", self.discount_rate)?;
        let [low, high] = self.checked_bounds()?;
        let periods = self.checked_periods()?;
        let noise = self.noise.matrix(self.region.states())?;
        if noise.is_some() && self.discount_rate == 0.0 {
            return Err(Error::InfiniteCost("noise never lets the state rest".into()));
        }
        for (name, given, length) in [
            ("equilibrium", &self.state, self.region.states()),
            ("equilibrium_control", &self.control, self.controls),
        ] {
            if let Some(given) = given {
                check::length(name, given.len(), length)?;
                check::finite_slice(name, given)?;
            }
        }
        let reference =
            probe::finite_control(&equations, &self.region, [&low, &high], self.control)?;
        let scales = probe::control_scales(&equations, &self.region, [&low, &high], &reference);
        if let Equations::BlackBox(model) = &mut equations {
            model.scales.extend(&scales);
        }
        let controls = Controls { low, high, reference, scales };
        let problem = Problem(Arc::new(Parts {
            minimizer: Minimizer::new(&equations, &controls, &self.region)?,
            equations,
            region: self.region,
            discount_rate: self.discount_rate,
            controls,
            periods,
            noise,
            guess: self.state,
            linearization: OnceLock::new(),
        }));
        probe::periodicity(&problem)?;
        probe::minimum(&problem)?;
        Ok(problem)
    }
}
