//! The generalised Riccati equation, of a plant whose noise grows with its state and its input.

use core_linalg::check;
use core_linalg::dense::{product, symmetrize};
use core_linalg::krylov::{self, Goal};
use core_linalg::progress;
use faer::{Mat, MatMut, MatRef};

use super::algebraic::climb;
use super::equation::{Equation, Expansion};
use super::lyapunov::Substitution;
use super::matrix::{add, congruence, is_definite, scaled};
use super::{Error, Regulator, Solution};

/// The most steps of the search for a law that is stable in mean square. Each converges linearly,
/// and the more slowly the nearer the plant is to having no such law.
const MOST_SEARCHES: usize = 1024;

/// The most steps of policy iteration, which converges quadratically.
const MOST_STEPS: usize = 50;

/// The residual at which policy iteration stops, and the largest that it may stall at.
const RESIDUAL: [f64; 2] = [1e-13, 1e-8];

/// How well each linear equation is solved. Newton's next step mends what is left.
const GOAL: Goal = Goal { reduction: 1e-9, max_iterations: 500 };

/// One independent source of noise, which adds `(C x + D u) dw` to the plant's equation, or in
/// discrete time `(C x + D u) w` for a standard normal `w`.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// `C`, which has the shape of `A`.
    pub state: MatRef<'a, f64>,
    /// `D`, which has the shape of `B`.
    pub input: MatRef<'a, f64>,
}

/// An equation with its sources, as `[C, D]` in its own units.
struct Noisy<'a> {
    equation: Equation,
    sources: &'a [[Mat<f64>; 2]],
}

impl Noisy<'_> {
    /// The ordinary equation whose weights include what the noise costs under `x`. At `x`, the two
    /// equations have the same residual and the same gain.
    fn frozen(&self, x: &Mat<f64>) -> Equation {
        let mut frozen = self.equation.clone();
        let cross = frozen.cross.get_or_insert_with(|| Mat::zeros(frozen.b.ncols(), x.nrows()));
        for [c, d] in self.sources {
            add(&mut frozen.q, 1.0, congruence(x.as_ref(), c.as_ref()).as_ref());
            add(&mut frozen.r, 1.0, congruence(x.as_ref(), d.as_ref()).as_ref());
            let weighted = product(d.transpose(), x.as_ref());
            add(cross, 1.0, product(weighted.as_ref(), c.as_ref()).as_ref());
        }
        frozen
    }

    fn expand(&self, x: &Mat<f64>) -> Result<Expansion, Error> {
        self.frozen(x).expand(Some(x)).ok_or(Error::Overflow)
    }

    /// The expected total of the form `cost` under the law `u = −gain x`.
    fn total(&self, gain: &Mat<f64>, cost: &Mat<f64>) -> Result<Mat<f64>, Error> {
        let (n, closed_loop) = (cost.nrows(), self.equation.closed_loop(gain.as_ref()));
        let calm = Substitution::new(self.equation.time, closed_loop.as_ref())?;
        let spread = |[c, d]: &[Mat<f64>; 2]| c - product(d.as_ref(), gain.as_ref());
        let spreads: Vec<Mat<f64>> = self.sources.iter().map(spread).collect();
        let apply = |x: &[f64], image: &mut [f64]| {
            let (x, mut paid) = (MatRef::from_column_major_slice(x, n, n), Mat::zeros(n, n));
            spreads
                .iter()
                .for_each(|each| add(&mut paid, 1.0, congruence(x, each.as_ref()).as_ref()));
            MatMut::from_column_major_slice_mut(image, n, n)
                .copy_from(x - calm.solve(paid.as_ref())?);
            Ok::<_, Error>(progress::report("the cost of noise", 0, None)?)
        };
        let side = calm.solve(cost.as_ref())?;
        let side: Vec<f64> = side.col_iter().flat_map(|column| column.iter().copied()).collect();
        let found = krylov::solve(apply, |_| {}, &side, GOAL)?;
        let mut total = MatRef::from_column_major_slice(&found.x, n, n).to_owned();
        symmetrize(total.as_mut());
        Ok(total)
    }

    /// Whether the law is stable in mean square, as shown by a definite form that it makes fall.
    fn is_stabilized_by(&self, gain: &Mat<f64>) -> Result<bool, Error> {
        let form = match self.total(gain, &self.equation.uniform(1.0)) {
            Err(Error::NoUniqueSolution { .. }) => return Ok(false),
            form => form?,
        };
        let mut uncharged = self.equation.clone();
        (uncharged.q, uncharged.cross) = (uncharged.uniform(0.0), None);
        uncharged.r.fill(0.0);
        let frozen = Noisy { equation: uncharged, ..*self }.frozen(&form);
        let (mut rise, closed_loop) =
            (frozen.running_cost(gain.as_ref()), frozen.closed_loop(gain.as_ref()));
        add(&mut rise, 1.0, frozen.time.change(form.as_ref(), closed_loop.as_ref()).as_ref());
        Ok([form, scaled(rise.as_ref(), -1.0)]
            .iter()
            .all(|m| is_definite(m.as_ref(), m.as_ref(), 0.0)))
    }

    /// A gain that is stable in mean square, by value iteration on unit weights. Those see every
    /// mode, whatever the caller's do.
    fn stabilizing_gain(&self) -> Result<Mat<f64>, Error> {
        let mut equation = self.equation.clone();
        let price = |j: usize| equation.b.col(j).squared_norm_l2().max(f64::MIN_POSITIVE.sqrt());
        let inputs = equation.b.ncols();
        equation.r = Mat::from_fn(inputs, inputs, |i, j| if i == j { price(j) } else { 0.0 });
        (equation.q, equation.cross, equation.descriptor_inverse) =
            (equation.uniform(1.0), None, None);
        let (mut x, plain) = (equation.uniform(0.0), Noisy { equation, ..*self });
        for step in 1..=MOST_SEARCHES {
            x = match climb(&plain.frozen(&x)) {
                Err(error) if step == 1 || matches!(error, Error::Cancelled(_)) => {
                    return Err(error);
                }
                Err(_) => break,
                Ok(solution) => plain.equation.units.form(solution.x),
            };
            let Ok(Expansion { gain, .. }) = plain.expand(&x) else { break };
            if step.is_power_of_two() && self.is_stabilized_by(&gain)? {
                return Ok(gain);
            }
        }
        Err(Error::TooNoisy)
    }

    fn solve(&self) -> Result<Solution, Error> {
        let gain = self.stabilizing_gain()?;
        let mut x = self.total(&gain, &self.equation.running_cost(gain.as_ref()))?;
        let (mut at, mut before) = (self.expand(&x)?, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            if at.residual <= RESIDUAL[0] || (before..=RESIDUAL[1]).contains(&at.residual) {
                break;
            }
            before = 0.5 * at.residual;
            add(&mut x, 1.0, self.total(&at.gain, &at.defect)?.as_ref());
            at = self.expand(&x)?;
        }
        let weight = at.weight_inverse.as_ref();
        let is_minimum = is_definite(weight, weight, 0.0);
        if at.residual <= RESIDUAL[1] && is_minimum && self.is_stabilized_by(&at.gain)? {
            return self.equation.solution(x, at);
        }
        Err(Error::NotConverged { residual: at.residual, last: self.equation.restore(x) })
    }
}

impl Regulator<'_> {
    /// The optimal law when each of `sources` shakes the plant, which it makes stable in mean square.
    ///
    /// `X` solves the usual equation with `Σ CᵀXC` added to `Q`, `Σ DᵀXD` to `R` and `Σ CᵀXD` to `S`,
    /// each discounted as a step is.
    pub fn solve_with_noise(&self, sources: &[Source]) -> Result<Solution, Error> {
        if sources.is_empty() {
            return self.solve();
        }
        let (equation, mut own) = (Equation::new(self)?.balanced(), Vec::new());
        for (k, source) in sources.iter().enumerate() {
            check::matrix(&format!("C of source {k}"), source.state, self.states(), self.states())?;
            check::matrix(&format!("D of source {k}"), source.input, self.states(), self.inputs())?;
            let [c, d] = [source.state, source.input].map(|m| {
                let reduced = equation.descriptor_inverse.as_ref().map(|e| product(e.as_ref(), m));
                scaled(reduced.as_ref().map_or(m, Mat::as_ref), self.discount.factor)
            });
            own.push([equation.units.dynamics(c), equation.units.input(d)]);
        }
        Noisy { equation, sources: &own }.solve()
    }
}
