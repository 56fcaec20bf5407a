//! The minimiser as a formula, where each control has a cost of its own that is a power of it.
//!
//! That covers logarithmic and constant-elasticity utility, `|a|ᵖ`, and fuel costs such as
//! `|a| + a²`: on either side of zero, the Hamiltonian is linear in the control plus a power. The
//! exponents are read from its curvature, and the form is then tested on states from the region.

use core_linalg::random::Stream;
use core_linalg::trace::{Expr, Function, TraceError, Workspace};

use super::Controls;
use crate::batch;

/// The points at which the form is tested.
const PROBES: usize = 512;
/// The form holds if it is within this share of its terms' magnitudes at every one.
const MISFIT: f64 = 1e-11;
/// The range of an exponent's magnitude. The formula divides by the exponent, and high powers
/// overflow.
const EXPONENTS: [f64; 2] = [1e-3, 20.0];

/// The controls `sign · t`, for `t` from `low` to `high`.
#[derive(Clone, Copy)]
struct Side {
    sign: f64,
    low: f64,
    high: f64,
    /// A usual `t`, strictly between the two.
    usual: f64,
    /// The power of `t` in the Hamiltonian's slope.
    exponent: f64,
}

/// The Hamiltonian's part `linear · t + weight · ψ(t)` on a side, where `ψ′ = tᵏ / k`.
#[derive(Clone, Copy)]
struct Curve {
    side: Side,
    linear: Expr,
    weight: Expr,
}

impl Side {
    /// The sides of zero that control `j` can be on. A control with one has it twice.
    fn of(controls: &Controls, j: usize) -> Option<[Self; 2]> {
        let side = |sign: f64, low: f64, high: f64| {
            let low = low.max(0.0);
            let usual = low + (0.5 * (high - low)).min(controls.scales[j].max(low));
            (high > low).then_some(Self { sign, low, high, usual, exponent: 1.0 })
        };
        let (low, high) = (controls.low[j], controls.high[j]);
        let (up, down) = (side(1.0, low, high), side(-1.0, -high, -low));
        Some([up.or(down)?, down.or(up)?])
    }

    /// A `t` at which the power term is small, so that subtracting it from the slope loses no
    /// digits.
    fn reading_point(&self) -> f64 {
        let span = self.usual - self.low;
        self.low
            + if self.exponent > 0.0 {
                1e-3 * span
            } else {
                (1e3 * span).min(0.9 * (self.high - self.low))
            }
    }

    /// A random `t`, about `orders` powers of ten from the usual one, or uniform if that passes the
    /// bound.
    fn draw(&self, orders: f64, stream: &mut Stream) -> f64 {
        let t = self.low + (self.usual - self.low) * 10f64.powf(orders + stream.between(-0.5, 0.5));
        if t < self.high { t } else { stream.between(self.low, self.high) }
    }
}

impl Curve {
    fn at(&self, t: Expr) -> Expr {
        let k = self.side.exponent;
        let power = if k == -1.0 { -t.ln() } else { t.powf(k + 1.0) * (k * (k + 1.0)).recip() };
        self.linear * t + self.weight * power
    }

    /// The `t` at which it is least, or NaN if it falls without end.
    fn least(&self) -> Expr {
        let (Side { low, high, exponent: k, .. }, Self { linear, weight, .. }) = (self.side, *self);
        let far = if high.is_finite() { high } else { f64::NAN };
        let level = linear * -k / weight;
        let stationary = level.powf(k.recip()).clamp(low, high);
        // A linear part of zero is read as rounding noise, hence the threshold.
        let convex = level
            .le(1e-12 * self.side.reading_point().powf(k))
            .select(if k > 0.0 { low } else { far }, stationary);
        let end = match (high.is_finite(), k > 0.0) {
            (true, _) => self.at(high.into()).lt(self.at(low.into())).select(high, low),
            (false, true) => linear.min(weight).ge(0.0).select(low, far),
            (false, false) => linear.ge(0.0).select(low, far),
        };
        weight.gt(0.0).select(convex, end)
    }
}

/// The Hamiltonian, and the form that it may have.
struct Form<'a> {
    /// The value, the gradient, and the rows of the second derivative.
    expansion: &'a Function,
    sides: Vec<[Side; 2]>,
}

impl Form<'_> {
    /// Reads the exponents at one state and costate. There are none if a side is not a power.
    fn read_exponents(&mut self, x: &[f64], costate: &[f64]) -> Option<()> {
        let (m, mut workspace) = (self.sides.len(), Workspace::default());
        for s in 0..2 {
            let place = |side: &Side, share: f64| side.low + share * (side.usual - side.low);
            let [near, far] = [0.5, 1.0].map(|share| {
                let a: Vec<f64> =
                    self.sides.iter().map(|both| both[s].sign * place(&both[s], share)).collect();
                let mut out = vec![0.0; self.expansion.outputs()];
                self.expansion.eval(&mut workspace, &[x, &a, costate], &mut out);
                out
            });
            for (j, both) in self.sides.iter_mut().enumerate() {
                let (side, own) = (&mut both[s], 1 + m + j * m + j);
                if near[own] != far[own] {
                    let k =
                        1.0 + (far[own] / near[own]).ln() / (side.usual / place(side, 0.5)).ln();
                    // Snap to a short decimal, so that a logarithm is recognised exactly.
                    let round = (k * 1e6).round() / 1e6;
                    side.exponent = if (k - round).abs() < 1e-12 { round } else { k };
                }
                (side.exponent.abs() > EXPONENTS[0] && side.exponent.abs() < EXPONENTS[1])
                    .then_some(())?;
            }
        }
        // Two sides are compared by their values relative to zero, so both must be finite there.
        let meet =
            |[up, down]: &[Side; 2]| up.sign == down.sign || up.exponent.min(down.exponent) > -1.0;
        self.sides.iter().all(meet).then_some(())
    }

    fn curves(&self, x: &[Expr], costate: &[Expr]) -> Vec<[Curve; 2]> {
        let m = self.sides.len();
        let expansions = [0, 1].map(|s| {
            let a: Vec<Expr> = self
                .sides
                .iter()
                .map(|both| (both[s].sign * both[s].reading_point()).into())
                .collect();
            self.expansion.call(&[x, &a, costate])
        });
        let curve = |j: usize, s: usize| {
            let (side, t) = (self.sides[j][s], self.sides[j][s].reading_point());
            let (slope, curvature) = (expansions[s][1 + j], expansions[s][1 + m + j * m + j]);
            let linear = slope * side.sign - curvature * (t / side.exponent);
            Curve { side, linear, weight: curvature * t.powf(1.0 - side.exponent) }
        };
        (0..m).map(|j| [curve(j, 0), curve(j, 1)]).collect()
    }

    /// Whether the curves add up to the Hamiltonian, for controls of all sizes at a batch of states.
    fn holds(&self, x: &[f64], costates: &[f64], stream: &mut Stream) -> Result<bool, TraceError> {
        let misfit =
            Function::trace([0, 1, 2].map(|k| self.expansion.arguments()[k]), |[x, a, p]| {
                let usual: Vec<Expr> =
                    self.sides.iter().map(|[side, _]| (side.sign * side.usual).into()).collect();
                let mut terms = vec![
                    self.expansion.call(&[x, a, p])[0],
                    -self.expansion.call(&[x, &usual, p])[0],
                ];
                // The pair of terms that cancel adds the linear part to the magnitude.
                for ([first, second], &a) in self.curves(x, p).into_iter().zip(a) {
                    let own =
                        (a * first.side.sign).gt(0.0).select(first.at(a.abs()), second.at(a.abs()));
                    terms.extend([
                        -own,
                        first.at(first.side.usual.into()),
                        first.linear * a,
                        -first.linear * a,
                    ]);
                }
                [
                    terms.iter().copied().sum::<Expr>().abs(),
                    terms.iter().map(|term| term.abs()).sum(),
                ]
            })?;
        let mut a = vec![0.0; self.sides.len() * PROBES];
        for s in 0..PROBES {
            let orders = stream.between(-2.0, 2.0) * [1.0, 3.0][s % 2];
            for (j, both) in self.sides.iter().enumerate() {
                let side = both[stream.below(2)];
                a[j * PROBES + s] = side.sign * side.draw(orders, stream);
            }
        }
        let mut out = vec![0.0; 2 * PROBES];
        misfit.eval_block(&mut Workspace::default(), PROBES, &[x, &a, costates], &mut out);
        Ok((0..PROBES).all(|s| out[s] <= MISFIT * out[PROBES + s] && out[s].is_finite()))
    }
}

/// The formula from state and costate to control, if the Hamiltonian has this form.
pub(super) fn derive(
    expansion: &Function,
    controls: &Controls,
    sample: &dyn Fn(usize) -> Vec<f64>,
) -> Result<Option<Function>, TraceError> {
    let sides = (0..controls.low.len()).map(|j| Side::of(controls, j)).collect();
    let Some(sides) = sides else { return Ok(None) };
    let (mut form, mut stream) = (Form { expansion, sides }, Stream::new(0, 2));
    let (x, sizes) = (sample(PROBES), [0, 2].map(|k| expansion.arguments()[k]));
    // A zero costate tests the cost alone, and a large one tests the dynamics.
    let costates: Vec<f64> =
        (0..sizes[1] * PROBES).map(|k| [1.0, 0.0, 1e6][k % PROBES % 3] * stream.normal()).collect();
    let [state, costate] =
        [&x, &costates].map(|all| batch::sample(all, PROBES, 0).collect::<Vec<_>>());
    if form.read_exponents(&state, &costate).is_none() || !form.holds(&x, &costates, &mut stream)? {
        return Ok(None);
    }
    let best = |[first, second]: [Curve; 2]| {
        let t = first.least();
        if first.side.sign == second.side.sign {
            return t * first.side.sign;
        }
        let u = second.least();
        let (up, down) = (first.at(t), second.at(u));
        down.lt(up).select(-u, down.ge(up).select(t, f64::NAN))
    };
    let formula = |[x, costate]: [&[Expr]; 2]| {
        form.curves(x, costate).into_iter().map(best).collect::<Vec<_>>()
    };
    Function::trace(sizes, formula).map(Some)
}
