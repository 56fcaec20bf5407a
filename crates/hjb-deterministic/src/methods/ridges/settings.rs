//! The numbers that steer the training of ridges, at unit effort.

pub struct Settings {
    /// The mean gap at which the first round may stop, its growth with each round, and its cap. An
    /// easy problem is polished, and a hard one settles for more.
    pub first_goal: f64,
    pub goal_growth: f64,
    pub last_goal: f64,
    /// No path's gap counts for more than `clipped` in that mean, and a failure counts as `failure`.
    pub clipped: f64,
    pub failure: f64,
    /// Training has stalled once so many rounds score above this share of as many before them.
    pub stall: (usize, f64),
    /// The samples of the first round, those added in each later one, and the rounds that add any.
    pub samples: (f64, f64, usize),
    /// The share of a round's starts that may replay hard ones, whose gaps are this many medians.
    pub replay: (f64, f64),
    /// Starts are drawn in by a factor while over a share of the paths is lost, and let out again by
    /// another while under a share is. Below the least reach, training gives up.
    pub draw_in: (f64, f64),
    pub let_out: (f64, f64),
    pub least_reach: f64,
    /// The gap of a path beyond which its gradient is doubted.
    pub doubted: f64,
    /// The fit's matrix has the square of this size.
    pub most_ridges: f64,
    /// The steps of a fit, and of one for a law that is still poor after the early rounds.
    pub fit_steps: [usize; 2],
    pub early_rounds: usize,
    pub poor_gap: f64,
    /// The shares of a fit that are tried in turn. The last is only for the first, which may be wild.
    pub shares: [f64; 4],
    /// The caution at which fits have become too timid to matter.
    pub most_caution: f64,
}

pub const SETTINGS: Settings = Settings {
    first_goal: 2e-5,
    goal_growth: 1.4,
    last_goal: 4e-3,
    clipped: 0.2,
    failure: 10.0,
    stall: (5, 0.9),
    samples: (1536.0, 256.0, 16),
    replay: (0.125, 15.0),
    draw_in: (0.7, 0.6),
    let_out: (1.25, 0.2),
    least_reach: 0.02,
    doubted: 0.3,
    most_ridges: 600.0,
    fit_steps: [25, 60],
    early_rounds: 4,
    poor_gap: 0.02,
    shares: [1.0, 0.5, 0.2, 0.02],
    most_caution: 500.0,
};
