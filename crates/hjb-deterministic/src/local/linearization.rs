//! The linear-quadratic problem at the equilibrium.

use core_linalg::dense::product;
use core_linalg::progress::Cancelled;
use core_linalg::trace::{Function, jvp};
use faer::Mat;

use crate::Error;
use crate::local::equilibrium::{self, Expansion};
use crate::problem::{Clock, Feature, Instant, Problem};
use crate::riccati::{self, Regulator, Source};

/// An equilibrium, the model's expansion there, and the optimal linear law.
///
/// Near it the gradient of the value is `costate + curvature (x − state)`, and the optimal control
/// is `control − gain (x − state)`. Noise enters through its derivatives by the state and the
/// control. A reward is a cost of the opposite sign. Under a sample time, the law is the best of
/// those that hold each control for that long.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Linearization {
    /// The state at rest.
    pub state: Vec<f64>,
    /// The control that holds it.
    pub control: Vec<f64>,
    /// The gradient of the value there. It is zero unless the cost pulls away from the state.
    pub costate: Vec<f64>,
    /// The running cost there.
    pub cost_rate: f64,
    /// The derivative of the dynamics by the state.
    pub a: Mat<f64>,
    /// The derivative of the dynamics by the control.
    pub b: Mat<f64>,
    /// The second derivative of the Hamiltonian by the state.
    pub q: Mat<f64>,
    /// The second derivative of the Hamiltonian by the control.
    pub r: Mat<f64>,
    /// The mixed second derivative of the Hamiltonian, with a row for each state.
    pub s: Mat<f64>,
    /// The second derivative of the value, which solves the Riccati equation.
    pub curvature: Mat<f64>,
    /// The feedback gain. A control that presses on its bound has a zero row.
    pub gain: Mat<f64>,
    /// The closed loop's Jacobian or, if the clock has a period, its transition matrix less the
    /// identity, over that period.
    pub(crate) generator: Mat<f64>,
}

/// Why there is no linearisation. Unlike [`Error`], it can be kept and reported again.
#[derive(Debug)]
enum Failure {
    NoEquilibrium,
    NoRegulator { state: Vec<f64>, cost_rate: f64, cause: String },
}

/// A period is cut into pieces that are 2 to this power times shorter than the fastest mode's time.
const HALVINGS: f64 = 10.0;
/// The secant regulator is used if the exact value's curvature is below this share of its own.
const FLATTER: f64 = 0.02;

/// For `z' = Mz`: `exp(M period) − I`, and the integral over `period` of the quadratic form
/// `weights`. Both are built from a short piece by doubling, which is stable for stiff modes.
fn discretize(generator: Mat<f64>, weights: Mat<f64>, period: f64) -> [Mat<f64>; 2] {
    let doublings = ((generator.norm_l2() * period).log2().max(0.0) + HALVINGS).min(200.0) as i32;
    let piece = period / 2f64.powi(doublings);
    let times = |a: &Mat<f64>, b: &Mat<f64>| product(a.as_ref(), b.as_ref());
    let later = |form: &Mat<f64>, change: &Mat<f64>| {
        let right = form + times(form, change);
        product(change.transpose(), right.as_ref()) + right
    };
    let double = |change: &Mat<f64>| change * 2.0 + times(change, change);
    let step = generator * (0.5 * piece);
    let half = &step + times(&step, &(&step * 0.5 + times(&step, &step) / 6.0));
    let mut change = double(&half);
    let mut form =
        (later(&weights, &half) * 4.0 + later(&weights, &change) + weights) * (piece / 6.0);
    for _ in 0..doublings {
        (form, change) = (later(&form, &change) + form, double(&change));
    }
    core_linalg::dense::symmetrize(form.as_mut());
    [change, form]
}

/// If the noise varies: for each source, the derivative of its column by the state and the control
/// at `point`. These matrices are stacked, and scaled to one period of the clock.
fn noise_slopes(problem: &Problem, point: &[f64]) -> Option<Mat<f64>> {
    let diffusion = problem.traced()?.diffusion.as_ref().filter(|_| problem.noise().is_none())?;
    let (d, sources, root) =
        (problem.states(), problem.sources(), problem.clock().period().unwrap_or(1.0).sqrt());
    let slopes = Function::trace([point.len(); 2], |[z, direction]| {
        let p = problem.usual_parameters();
        jvp(&Instant::call_at_start(diffusion, &z[..d], &z[d..], &p), z, direction)
    });
    let (slopes, mut all) = (slopes.ok()?, Mat::zeros(d * sources, point.len()));
    for j in 0..point.len() {
        let direction: Vec<f64> = (0..point.len()).map(|k| root * f64::from(k == j)).collect();
        for (k, slope) in slopes.at(&[point, &direction]).into_iter().enumerate() {
            all[(k % sources * d + k / sources, j)] = slope;
        }
    }
    all.is_all_finite().then_some(all)
}

impl Linearization {
    /// The regulator at an equilibrium, for the problem's clock.
    pub(crate) fn at(problem: &Problem, at: &Expansion) -> Result<Self, riccati::Error> {
        let ((d, n), rate) = (at.jacobian.shape(), problem.discount_rate());
        let (mut plant, mut growth) = (at.jacobian.clone(), 1.0);
        if problem.clock() == Clock::Discrete {
            (0..d).for_each(|i| plant[(i, i)] += 1.0);
            growth = rate.exp();
        }
        // A saturated control stays on its bound, so the regulator must not see it act.
        let free = |j: usize| f64::from(j < d || !at.saturated[j - d]);
        let mut model = Mat::from_fn(d, n, |i, j| free(j) * plant[(i, j)]);
        let mut weights = Mat::from_fn(n, n, |i, j| {
            if i == j && free(j) == 0.0 { 1.0 } else { free(i) * free(j) * at.hessian[(i, j)] }
        });
        if let Clock::Sampled(period) = problem.clock() {
            // The held control becomes a constant state. The discount is applied by making every
            // state decay at half its rate, which `undo` then removes from the transition.
            let entry =
                |i, j| if i < d { model[(i, j)] } else { 0.0 } - f64::from(i == j) * rate / 2.0;
            let [change, form] = discretize(Mat::from_fn(n, n, entry), weights, period);
            let undo = (0.5 * rate * period).exp();
            model = Mat::from_fn(d, n, |i, j| undo * (f64::from(i == j) + change[(i, j)]));
            weights = form;
        }
        let ((a, b), (q, s, _, r)) = (model.split_at_col(d), weights.split_at(d, d));
        let regulator = match problem.clock().period() {
            None => Regulator::continuous(a, b, q, r)?.with_discount_rate(rate)?,
            Some(period) => {
                Regulator::discrete(a, b, q, r)?.with_discount((-rate * period).exp())?
            }
        };
        let noise_slopes = noise_slopes(problem, &at.point[..n])
            .map(|all| Mat::from_fn(all.nrows(), n, |i, j| free(j) * all[(i, j)]));
        let source = |k: usize| Some(noise_slopes.as_ref()?.subrows(k * d, d).split_at_col(d));
        let sources: Vec<_> = (0..problem.sources())
            .filter_map(source)
            .map(|(state, input)| Source { state, input })
            .collect();
        let solution = regulator.with_cross_term(s)?.solve_with_noise(&sources)?;
        let mut generator = a - product(b, solution.gain.as_ref());
        if let Some(period) = problem.clock().period() {
            generator = (generator - Mat::<f64>::identity(d, d)) / period;
        }
        let ((a, b), (q, s, _, r)) = (plant.split_at_col(d), at.hessian.split_at(d, d));
        Ok(Self {
            state: at.point[..d].into(),
            control: at.point[d..n].into(),
            costate: at.point[n..].iter().map(|costate| growth * costate).collect(),
            cost_rate: at.cost_rate,
            a: a.to_owned(),
            b: b.to_owned(),
            q: q.to_owned(),
            r: r.to_owned(),
            s: s.to_owned(),
            curvature: solution.x,
            gain: solution.gain,
            generator,
        })
    }
}

type Found = Result<Linearization, Failure>;

fn find(problem: &Problem) -> Result<Found, Cancelled> {
    let mut failure = None;
    for root in equilibrium::find(problem)? {
        let cause = match Linearization::at(problem, &root) {
            Ok(linearization) => return Ok(Ok(linearization)),
            Err(riccati::Error::Cancelled(cancelled)) => return Err(cancelled),
            Err(cause) => cause,
        };
        let (state, cost_rate) = (root.point[..problem.states()].into(), root.cost_rate);
        failure.get_or_insert(Failure::NoRegulator { state, cost_rate, cause: cause.to_string() });
        // No real solution means that moving away is cheaper than resting, so try the next
        // equilibrium. Any other failure is final.
        if !matches!(cause, riccati::Error::NoRealSolution { .. }) {
            break;
        }
    }
    Ok(Err(failure.unwrap_or(Failure::NoEquilibrium)))
}

impl Problem {
    /// The equilibrium within the limits at which it is cheapest to rest, and the optimal linear law
    /// there.
    ///
    /// It is found on the first call. Some problems have none, and the grid solver needs none. A
    /// problem with parameters has one [for each of their values](Self::at_parameters).
    pub fn linearization(&self) -> Result<&Linearization, Error> {
        use Feature::*;
        let taken = [
            StateBounds,
            Constraints,
            DiscreteTime,
            Sampling,
            Noise,
            VaryingNoise,
            Reflection,
            Reward,
        ];
        self.require("linearization", &taken)?;
        self.usual_linearization()
    }

    /// The same at time zero and the centre of the parameters' range, whatever the horizon.
    pub(crate) fn usual_linearization(&self) -> Result<&Linearization, Error> {
        self.remembered(|| find(self))?.as_ref().map_err(|failure| match failure {
            Failure::NoEquilibrium => Error::NoEquilibrium,
            Failure::NoRegulator { state, cause, .. } => {
                Error::NoRegulator { state: state.clone(), cause: cause.clone() }
            }
        })
    }

    /// That equilibrium, with or without a regulator, and the running cost there.
    pub(crate) fn equilibrium(&self) -> Option<(&[f64], f64)> {
        match self.remembered(|| find(self)).ok()? {
            Ok(Linearization { state, cost_rate, .. })
            | Err(Failure::NoRegulator { state, cost_rate, .. }) => Some((state, *cost_rate)),
            Err(Failure::NoEquilibrium) => None,
        }
    }

    /// The regulators of the equilibria that are found from `starts`, each once. `is_same` compares states.
    pub(crate) fn regulators_from(
        &self,
        starts: &[Vec<f64>],
        is_same: impl Fn(&[f64], &[f64]) -> bool,
    ) -> Result<Vec<Linearization>, Cancelled> {
        let mut found: Vec<Linearization> = Vec::new();
        for root in equilibrium::find_from(self, starts, f64::NEG_INFINITY)? {
            if !found.iter().any(|known| is_same(&root.point[..self.states()], &known.state)) {
                found.extend(Linearization::at(self, &root).ok());
            }
        }
        Ok(found)
    }

    /// A regulator from the Hamiltonian's curvature across the region. It is `Some` if the
    /// Hamiltonian is so flat at the equilibrium that the exact regulator is missing, or its value
    /// is nearly flat along some state.
    pub(crate) fn secant_linearization(&self) -> Result<Option<Linearization>, Cancelled> {
        let Some(mut at) = equilibrium::find(self)?.into_iter().next() else { return Ok(None) };
        let secants = equilibrium::secants(self, &at);
        secants.iter().enumerate().for_each(|(j, secant)| at.hessian[(j, j)] += secant);
        let is_flat = secants.iter().any(|&secant| secant > 0.0);
        let secant = is_flat.then(|| Linearization::at(self, &at).ok()).flatten();
        Ok(secant.filter(|secant| {
            let flatter = |exact: &Linearization, k: usize| {
                exact.curvature[(k, k)].abs() < FLATTER * secant.curvature[(k, k)]
            };
            let exact = self.usual_linearization().ok();
            exact.is_none_or(|at| (0..self.states()).any(|k| flatter(at, k)))
        }))
    }
}
