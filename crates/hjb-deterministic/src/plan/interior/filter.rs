//! The test of a trial point, from Wächter and Biegler's *On the implementation of an
//! interior-point filter line-search algorithm for large-scale nonlinear programming*.

/// The share of the residual by which a point must improve on another.
const MARGIN: f64 = 1e-5;
/// The share of the predicted fall that the objective must make, near feasibility.
const ARMIJO: f64 = 1e-8;
/// Residuals below this share of the first count as near feasibility.
const SMALL: f64 = 1e-4;
/// A trial's residual may be at most this many times the first, or one unit for each equation.
const LARGE: f64 = 10.0;
/// What rounding can do to an objective, relative to it.
const ROUNDING: f64 = 1e-14;
/// The capacity reserved for the filter, so that predictive control allocates nothing.
const CORNERS: usize = 256;
/// The exponents of the switching condition, as Wächter and Biegler give them.
const SLOPE_POWER: f64 = 2.3;
const RESIDUAL_POWER: f64 = 1.1;

/// The sum of the residuals, and the objective over its scale.
pub type Merit = [f64; 2];

/// Earlier points. A trial must improve on each, in its residual or in its objective.
#[derive(Debug, Default)]
pub struct Filter {
    corners: Vec<Merit>,
    small: f64,
    large: f64,
}

impl Filter {
    pub fn start(&mut self, residual: f64, equations: f64) {
        (self.small, self.large) = (SMALL * residual.max(1.0), (LARGE * residual).max(equations));
        self.corners.clear();
        self.corners.reserve(CORNERS);
    }

    /// Forgets the points. Call it whenever the objective or the units change.
    pub fn clear(&mut self) {
        self.corners.clear();
    }

    /// Whether to move from `now` to `trial`, a `length` along a step with this `slope`.
    pub fn admits(&mut self, now: Merit, trial: Merit, slope: f64, length: f64) -> bool {
        let objective = trial[1] - ROUNDING * now[1].abs().max(1.0);
        let improves_on = |corner: &Merit| trial[0] <= corner[0] || objective <= corner[1];
        let is_bounded = trial[0] <= self.large.max(now[0]) && objective.is_finite();
        if !(is_bounded && self.corners.iter().all(improves_on)) {
            return false;
        }
        let is_switching =
            slope < 0.0 && length * (-slope).powf(SLOPE_POWER) > now[0].powf(RESIDUAL_POWER);
        let descends = objective <= now[1] + ARMIJO * length * slope;
        let corner = [(1.0 - MARGIN) * now[0], now[1] - ARMIJO * now[0]];
        let is_admitted =
            if is_switching && now[0] <= self.small { descends } else { improves_on(&corner) };
        if is_admitted && !(is_switching && descends) {
            self.corners.push(corner);
        }
        is_admitted
    }
}
