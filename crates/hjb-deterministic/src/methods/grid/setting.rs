//! What every mesh of one solve shares.

use std::array::from_fn;

use core_linalg::dense;

use crate::local::modes::eigenvalues;
use crate::{Error, Linearization, Problem, Region};

/// The regulator's quadratic value about the equilibrium, less its value there.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quadratic<const D: usize> {
    pub state: [f64; D],
    pub costate: [f64; D],
    pub curvature: [[f64; D]; D],
}

impl<const D: usize> Quadratic<D> {
    pub fn at(&self, state: [f64; D]) -> f64 {
        let offset: [f64; D] = from_fn(|k| state[k] - self.state[k]);
        let pull = |k: usize| (0..D).map(|j| self.curvature[k][j] * offset[j]).sum::<f64>();
        (0..D).map(|k| offset[k] * (self.costate[k] + 0.5 * pull(k))).sum()
    }
}

pub(super) struct Setting<'a, const D: usize> {
    pub problem: &'a Problem,
    /// The problem's region, or one shell of it.
    pub region: &'a Region,
    pub linearization: Option<&'a Linearization>,
    /// Zero, where there is no regulator, and about the region's centre if there is no equilibrium.
    pub quadratic: Quadratic<D>,
    /// The running cost at the equilibrium. The meshes hold the value of the cost above it.
    pub cost_offset: f64,
    /// The problem's discount rate, or a negligible one that keeps every law's cost finite.
    pub discount_rate: f64,
    /// The rate of the regulator's slowest mode, or a stand-in.
    pub slowest_rate: f64,
    pub typical_cost: f64,
    /// The rate of the regulator's fastest mode, or a stand-in.
    pub fastest_rate: f64,
    /// Half of σσᵀ.
    pub diffusion: Option<[[f64; D]; D]>,
    /// Whether the state can stay at the centre of the quadratic.
    pub can_rest: bool,
    pub second_order: bool,
}

/// The median rate at which a state crosses the region, and the median running cost.
fn typical(problem: &Problem, region: &Region) -> (f64, f64) {
    const COUNT: usize = 64;
    let (d, x, scales) = (problem.states(), region.sample(COUNT, 0), region.scales());
    let (mut rates, mut costs) = (Vec::<f64>::new(), Vec::<f64>::new());
    let (low, high) = problem.control_bounds();
    for bound in [low, high] {
        let finite =
            |(&bound, &reference): (&f64, &f64)| if bound.is_finite() { bound } else { reference };
        let control: Vec<f64> = bound.iter().zip(problem.reference_control()).map(finite).collect();
        let mut out = vec![0.0; (d + 1) * COUNT];
        problem.evaluator().evaluate(&x, &crate::batch::repeat(&control, COUNT), &mut out);
        let rate =
            |s: usize| (0..d).fold(0.0, |rate, k| (out[k * COUNT + s].abs() / scales[k]).max(rate));
        rates.extend((0..COUNT).map(rate));
        costs.extend(out[d * COUNT..].iter().map(|cost| cost.abs()));
    }
    let median = |mut values: Vec<f64>| {
        values.retain(|value| value.is_normal());
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(1.0)
    };
    (median(rates), median(costs))
}

impl<'a, const D: usize> Setting<'a, D> {
    /// Whether the paths have no equilibrium to go to.
    pub fn drifts(&self) -> bool {
        self.problem.equilibrium().is_none()
    }

    /// `secant` stands in for the problem's own regulator.
    pub fn new(
        problem: &'a Problem,
        region: &'a Region,
        secant: Option<&'a Linearization>,
        second_order: bool,
    ) -> Result<Self, Error> {
        let linearization = secant.or(problem.linearization().ok());
        let (alpha, (crossing_rate, typical_cost)) =
            (problem.discount_rate(), typical(problem, region));
        let rest = problem.equilibrium();
        let center = rest.map(|rest| rest.0).or(problem.equilibrium_guess());
        let center = center.map_or_else(|| region.center(), Vec::from);
        let cost_offset = rest.map_or(0.0, |rest| rest.1);
        if alpha == 0.0 && cost_offset.abs() > 1e-9 * typical_cost {
            let cause = format!(
                "the running cost at the equilibrium {center:?} is {cost_offset} \
                 (if there is a cheaper one, give it as `equilibrium`)"
            );
            return Err(Error::InfiniteCost(cause));
        }
        let mut quadratic = Quadratic {
            state: from_fn(|k| center[k]),
            costate: [0.0; D],
            curvature: [[0.0; D]; D],
        };
        let (mut slowest, mut fastest) = (crossing_rate, crossing_rate);
        if let Some(at) = linearization {
            quadratic = Quadratic {
                state: from_fn(|k| at.state[k]),
                costate: from_fn(|k| at.costate[k]),
                curvature: from_fn(|k| from_fn(|j| at.curvature[(k, j)])),
            };
            let closed_loop = &at.a - dense::product(at.b.as_ref(), at.gain.as_ref());
            let poles = eigenvalues(closed_loop.as_ref()).unwrap_or_default();
            let rates =
                || poles.iter().map(|pole| pole.re.hypot(pole.im)).filter(|&rate| rate > 0.0);
            slowest = rates().reduce(f64::min).unwrap_or(slowest);
            fastest = rates().reduce(f64::max).unwrap_or(fastest);
        }
        let diffusion = problem.noise().map(|noise| {
            let covariance = dense::product(noise, noise.transpose());
            from_fn(|k| from_fn(|j| 0.5 * covariance[(k, j)]))
        });
        Ok(Self {
            problem,
            region,
            linearization,
            quadratic,
            cost_offset,
            discount_rate: if alpha > 0.0 { alpha } else { 1e-6 * slowest },
            slowest_rate: slowest,
            typical_cost,
            can_rest: rest.is_some() && diffusion.is_none(),
            fastest_rate: fastest.max(alpha),
            diffusion,
            second_order,
        })
    }
}
