//! The numbers with which a problem was stated, and their checks.

use core_linalg::check::{self, InputError};
use faer::Mat;

use super::{Clock, Horizon, Names, Region};

/// All of a problem but its functions.
#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub region: Region,
    pub controls: usize,
    pub parameters: Option<Region>,
    pub switching: Option<Mat<f64>>,
    pub clock: Clock,
    pub horizon: Horizon,
    pub discount_rate: f64,
    pub discount: f64,
    /// −1 where the costs that the user wrote are rewards.
    pub sign: f64,
    pub control_bounds: [Vec<f64>; 2],
    pub state_bounds: [Vec<f64>; 2],
    pub reflects: bool,
    pub periodic: Vec<(usize, f64)>,
    pub equilibrium: Option<Vec<f64>>,
    pub equilibrium_control: Option<Vec<f64>>,
    pub names: Names,
}

impl Statement {
    pub fn new(region: Region, controls: usize) -> Self {
        let free = || [vec![f64::NEG_INFINITY], vec![f64::INFINITY]];
        Self {
            region,
            controls,
            parameters: None,
            switching: None,
            clock: Clock::Continuous,
            horizon: Horizon::Endless,
            discount_rate: 0.0,
            discount: 1.0,
            sign: 1.0,
            control_bounds: free(),
            state_bounds: free(),
            reflects: false,
            periodic: Vec::new(),
            equilibrium: None,
            equilibrium_control: None,
            names: Names::default(),
        }
    }

    /// The numbers of states, controls and parameters.
    pub fn sizes(&self) -> [usize; 3] {
        [self.region.states(), self.controls, self.parameters.as_ref().map_or(0, Region::states)]
    }

    /// The same statement if it is sound, with a pair of bounds for each state and each control.
    pub fn checked(mut self) -> Result<Self, InputError> {
        let [states, controls, _] = self.sizes();
        check::at_least("controls", controls, 1)?;
        let unknowns = 2.0 * states as f64 + controls as f64;
        check::memory("the problem", 64.0 * unknowns * unknowns)?;
        self.names.check(self.sizes())?;
        self.horizon.check(self.clock)?;
        self.check_discount()?;
        self.check_switching()?;
        self.control_bounds =
            bounds("control", self.control_bounds, controls, |j| self.names.control(j))?;
        self.state_bounds = bounds("state", self.state_bounds, states, |i| self.names.state(i))?;
        for &(i, period) in &self.periodic {
            check::range("a periodic state", i as f64, i < states, &format!("below {states}"))?;
            check::positive(&format!("the period of {}", self.names.state(i)), period)?;
            for bound in self.state_bounds.iter().map(|side| side[i]) {
                let name = format!("a bound of {}", self.names.state(i));
                check::range(&name, bound, bound.is_infinite(), "free, as the state is periodic")?;
            }
        }
        for (name, given, length) in [
            ("equilibrium", &self.equilibrium, states),
            ("equilibrium_control", &self.equilibrium_control, controls),
        ] {
            if let Some(given) = given {
                check::length(name, given.len(), length)?;
                check::finite_slice(name, given)?;
            }
        }
        Ok(self)
    }

    fn check_switching(&mut self) -> Result<(), InputError> {
        /// Sums may be off by the rounding of a printed table.
        const ROUNDING: f64 = 1e-6;
        let Some(matrix) = &mut self.switching else { return Ok(()) };
        let regimes =
            self.parameters.as_ref().and_then(Region::points).map_or(0, |rows| rows.nrows());
        check::at_least("the rows of parameters, one for each regime,", regimes, 1)?;
        check::matrix("switching", matrix.as_ref(), regimes, regimes)?;
        let is_discrete = self.clock == Clock::Discrete;
        for i in 0..regimes {
            let (own, sum) = (matrix[(i, i)], matrix.row(i).sum());
            for j in (0..regimes).filter(|&j| j != i || is_discrete) {
                check::non_negative(&format!("switching[{i}, {j}]"), matrix[(i, j)])?;
            }
            let name = format!("the sum of row {i} of switching");
            if is_discrete {
                check::range(&name, sum, (sum - 1.0).abs() <= ROUNDING, "1 in discrete time")?;
                matrix.row_mut(i).iter_mut().for_each(|chance| *chance /= sum);
            } else {
                let holds = own == 0.0 || sum.abs() <= ROUNDING * own.abs();
                check::range(&name, sum, holds, "0, unless its diagonal entry is")?;
            }
        }
        Ok(())
    }

    fn check_discount(&self) -> Result<(), InputError> {
        let Self { discount_rate: rate, discount: factor, .. } = *self;
        check::non_negative("discount_rate", rate)?;
        check::range("discount", factor, factor > 0.0 && factor <= 1.0, "above 0 and at most 1")?;
        if self.clock == Clock::Discrete {
            let requirement = "0 in discrete time: give the factor of a step as `discount`";
            check::range("discount_rate", rate, rate == 0.0, requirement)
        } else {
            let requirement = "1 unless time is discrete: give a `discount_rate`";
            check::range("discount", factor, factor == 1.0, requirement)
        }
    }
}

/// A low and a high bound for each of `count` states or controls.
fn bounds(
    kind: &str,
    given: [Vec<f64>; 2],
    count: usize,
    entry: impl Fn(usize) -> String,
) -> Result<[Vec<f64>; 2], InputError> {
    let [low, high] =
        given.map(|side| if let [shared] = side[..] { vec![shared; count] } else { side });
    check::length(&format!("the low {kind} bound"), low.len(), count)?;
    check::length(&format!("the high {kind} bound"), high.len(), count)?;
    for (j, (&low, &high)) in low.iter().zip(&high).enumerate() {
        let name = |side| format!("the {side} bound of {}", entry(j));
        check::range(&name("low"), low, low < f64::INFINITY, "finite or -inf")?;
        let holds = high >= low && high > f64::NEG_INFINITY;
        check::range(&name("high"), high, holds, &format!("at least the low one, {low}"))?;
    }
    Ok([low, high])
}
