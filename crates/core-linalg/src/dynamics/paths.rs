//! What the integrator works on: a system of equations, and a batch of its paths.

/// Differential equations on batches. A closure `(times, states, rates)` is one.
pub trait System {
    /// Writes the rates of the states, then the integrands. Each lane has a time of its own.
    fn rates(&mut self, times: &[f64], states: &[f64], rates: &mut [f64]);

    /// Replaces the ratio of each lane's error to the tolerance, for a system that measures errors
    /// in its own way, and returns whether it did. A ratio above one rejects the lane's step.
    fn errors(&mut self, _trial: &Trial, _ratios: &mut [f64]) -> bool {
        false
    }

    /// Writes a square matrix for each lane, row by row as a batch, and returns its order. It stands
    /// for the Jacobian of each group of that many states, as it does for a state followed by its
    /// sensitivities. With `None`, implicit steps take differences of the rates.
    fn jacobian(&mut self, _times: &[f64], _states: &[f64], _out: &mut Vec<f64>) -> Option<usize> {
        None
    }
}

impl<F: FnMut(&[f64], &[f64], &mut [f64])> System for F {
    fn rates(&mut self, times: &[f64], states: &[f64], rates: &mut [f64]) {
        self(times, states, rates);
    }
}

/// A step that has been tried on every lane.
#[derive(Clone, Copy, Debug)]
pub struct Trial<'a> {
    /// The paths before the step.
    pub from: &'a Paths,
    /// Its length in each lane, which is zero where the path stands still.
    pub lengths: &'a [f64],
    /// The states after it.
    pub to: &'a [f64],
    /// The rates there.
    pub rates: &'a [f64],
    /// The mean rates over the step.
    pub means: &'a [f64],
    /// The estimated errors of the states, then of the integrals.
    pub errors: &'a [f64],
}

/// A batch of paths, each on its own clock. After changing a state, a time or the system, call
/// [`refresh`](Self::refresh).
#[derive(Clone, Debug, Default)]
pub struct Paths {
    /// The states.
    pub state: Vec<f64>,
    /// The integrals so far.
    pub integrals: Vec<f64>,
    /// The rates of the states and then the integrands, at the present states.
    pub rates: Vec<f64>,
    /// The present time of each path.
    pub time: Vec<f64>,
    /// The time at which each path stops. It is infinite at first.
    pub end: Vec<f64>,
    /// The length of step that each will try next. A caller may shorten it.
    pub proposal: Vec<f64>,
    /// The length of the last step, which is zero where it was rejected or the path stood still.
    pub taken: Vec<f64>,
    /// A count that rises with each explicit step that stability limited, and falls with each other.
    /// A jump in the rates raises it too, so a caller that knows of one may set it to zero.
    pub held_back: usize,
    pub(super) scratch: Scratch,
}

/// The working memory of a step.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub stages: Vec<Vec<f64>>,
    pub lengths: Vec<f64>,
    pub times: Vec<f64>,
    pub point: Vec<f64>,
    pub means: Vec<f64>,
    pub errors: Vec<f64>,
    pub ratios: Vec<f64>,
}

impl Paths {
    /// The number of lanes.
    pub fn count(&self) -> usize {
        self.time.len()
    }

    /// Whether the path in `lane` has yet to reach its end.
    pub fn moves(&self, lane: usize) -> bool {
        self.time[lane] < self.end[lane]
    }

    /// Whether any has.
    pub fn is_moving(&self) -> bool {
        (0..self.count()).any(|lane| self.moves(lane))
    }

    /// Whether a path's steps have shrunk to nothing beside its time and `unit`, as they do where it
    /// blows up or its rates are not finite.
    pub fn has_stalled(&self, lane: usize, unit: f64) -> bool {
        self.proposal[lane] < 1e-12 * (self.time[lane].abs() + unit)
    }

    /// Recomputes the rates.
    pub fn refresh(&mut self, system: &mut impl System) {
        system.rates(&self.time, &self.state, &mut self.rates);
    }

    /// Keeps only the paths in `lanes`, in that order.
    pub fn keep(&mut self, lanes: &[usize]) {
        let count = self.count();
        let Self { state, integrals, rates, time, end, proposal, taken, .. } = self;
        for batch in [state, integrals, rates, time, end, proposal, taken] {
            let lines = batch.chunks_exact(count);
            *batch = lines.flat_map(|line| lanes.iter().map(|&lane| line[lane])).collect();
        }
    }
}
