//! The numbers that steer the training of ridges, at unit effort.

pub struct Settings {
    /// The opening law has a higher gain while it loses over this share of its paths, up to so many
    /// doublings.
    pub opening_losses: f64,
    pub doublings: i32,
    /// The points of each opening path that show how far paths go, and the share of them, by their
    /// gaps, that are believed.
    pub opening_samples: (f64, f64),
    /// The mean gap at which the first round may stop, its growth with each round, and its cap. An
    /// easy problem is polished, and a hard one settles for more.
    pub first_goal: f64,
    pub goal_growth: f64,
    pub last_goal: f64,
    /// A round counts as this many in that growth under noise, and as more beyond this many states.
    pub noisy_expense: f64,
    pub cheap_states: f64,
    /// No path's gap counts for more than `clipped` in that mean, and a failure counts as `failure`.
    pub clipped: f64,
    pub failure: f64,
    /// Training has stalled once so many rounds score above this share of as many before them.
    pub stall: (usize, f64),
    /// The samples of the first round, those added in each later one, and the rounds that add any.
    pub samples: (f64, f64, usize),
    /// A path gives a sample for this share of its steps, and at least and at most so many.
    pub samples_per_path: (f64, f64, f64),
    /// The share of a round's starts that may replay hard ones, whose gaps are this many medians, and
    /// how far each may move towards a fresh start.
    pub replay: (f64, f64, f64),
    /// Starts are drawn in by a factor while over a share of the paths is lost, and let out again by
    /// another while under a share is. Below the least reach, training gives up.
    pub draw_in: (f64, f64),
    pub let_out: (f64, f64),
    pub least_reach: f64,
    /// Nothing is fitted to a round that loses this share of its paths.
    pub hopeless: f64,
    /// The gap of a path beyond which its gradient is doubted, and the least that is in medians.
    pub doubted: (f64, f64),
    /// The least and the most that a sample counts for where the metric misjudges it, and an excess
    /// too small to judge that by.
    pub trust: (f64, f64, f64),
    /// The room for ridges, and for more with each state. Each round up to the last number adds this
    /// share of it. The fit's matrix has the square of the most.
    pub room: (f64, f64, f64, usize),
    pub most_ridges: f64,
    /// The fewest ridges that a first fit adds, and a later one, and the directions drawn for each.
    pub added: (usize, usize, usize),
    /// The steps of each of a round's two fits, and of its only one once the room is full.
    pub fit_steps: [usize; 2],
    /// Coefficients are held by this share of the relative loss, within two bounds, and directions by
    /// this share of the loss.
    pub hold: (f64, f64, f64),
    pub anchor: f64,
    /// A ridge that the samples barely see counts as if they saw this share of it: in its hold, and
    /// in the scores of its two lowest terms.
    pub least_seen: [f64; 3],
    /// The shares of a fit that are tried in turn. The last is only for the first, which may be wild.
    pub shares: [f64; 4],
    /// Two laws' costs are equal within this share of the gap, plus this.
    pub slack: (f64, f64),
    /// The factors on the caution after a whole step, a part of one and none, and the caution at which
    /// fits have become too timid to matter.
    pub caution: [f64; 3],
    pub most_caution: f64,
}

pub const SETTINGS: Settings = Settings {
    opening_losses: 0.0625,
    doublings: 3,
    opening_samples: (16.0, 0.7),
    first_goal: 2e-5,
    goal_growth: 1.3,
    last_goal: 3e-3,
    noisy_expense: 1.5,
    cheap_states: 12.0,
    clipped: 0.2,
    failure: 10.0,
    stall: (5, 0.9),
    samples: (1536.0, 256.0, 16),
    samples_per_path: (0.1, 3.0, 32.0),
    replay: (0.125, 15.0, 0.2),
    draw_in: (0.7, 0.6),
    let_out: (1.25, 0.2),
    least_reach: 0.02,
    hopeless: 0.8,
    doubted: (0.3, 5.0),
    trust: (0.02, 3.0, 1e-7),
    room: (40.0, 2.0, 0.05, 20),
    most_ridges: 600.0,
    added: (16, 8, 4),
    fit_steps: [25, 35],
    hold: (3e-4, 1e-10, 1e-4),
    anchor: 0.01,
    least_seen: [0.05, 2e-3, 6e-4],
    shares: [1.0, 0.5, 0.2, 0.02],
    slack: (0.1, 1e-4),
    caution: [0.5, 2.0, 4.0],
    most_caution: 500.0,
};
