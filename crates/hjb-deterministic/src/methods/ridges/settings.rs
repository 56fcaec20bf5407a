//! The numbers that steer the training of ridges, at unit effort.

pub struct Settings {
    pub opening: Opening,
    pub goal: Goal,
    pub samples: Samples,
    pub reach: Reach,
    pub weights: Weights,
    pub room: Room,
    pub fit: Fit,
    pub step: Step,
}

/// The linear law that training starts from.
pub struct Opening {
    /// Its gain is doubled while it loses over this share of its paths, up to so many times.
    pub losses: f64,
    pub doublings: i32,
    /// The points of each of its paths that show how far paths go.
    pub points: f64,
    /// The share of those points, by their gaps, that count. The rest are on paths that run away.
    pub believed: f64,
}

/// When training stops. An easy problem is polished, and a hard one settles for a larger gap.
pub struct Goal {
    /// The mean gap at which the first round may stop, its growth with each round, and its cap.
    pub first: f64,
    pub growth: f64,
    pub last: f64,
    /// A round counts as this many in that growth under noise, and as more beyond this many states.
    pub noisy_expense: f64,
    pub cheap_states: f64,
    /// No path's gap counts for more than `clipped` in the mean, and a failure counts as `failure`.
    pub clipped: f64,
    pub failure: f64,
    /// Training has stalled once so many rounds score above this share of as many before them.
    pub stall_rounds: usize,
    pub stall_share: f64,
}

/// The points that a round fits.
pub struct Samples {
    /// Those of the first round, those added in each later one, and the rounds that add any.
    pub first: f64,
    pub added: f64,
    pub rounds: usize,
    /// A path gives a sample for this share of its steps, within these bounds.
    pub per_step: f64,
    pub per_path: [f64; 2],
    /// The share of a round's starts that may repeat hard ones, whose gaps are this many medians.
    pub replayed: f64,
    pub hard: f64,
    /// How far a repeated start may move towards a fresh one.
    pub jitter: f64,
}

/// How far from the equilibrium paths start, as a share of the region.
pub struct Reach {
    /// It shrinks by this factor while over this share of the paths is lost.
    pub closer: f64,
    pub many_lost: f64,
    /// It grows again by this factor while under this share is.
    pub further: f64,
    pub few_lost: f64,
    /// Below this, training gives up.
    pub least: f64,
    /// Nothing is fitted to a round that loses this share of its paths.
    pub hopeless: f64,
}

/// What a sample counts for in a fit.
pub struct Weights {
    /// A path's gradient counts for less once its gap is this large, and this many medians.
    pub doubted_gap: f64,
    pub doubted_medians: f64,
    /// The least and the most that a sample counts for where the metric misjudges its error.
    pub trust: [f64; 2],
    /// An excess of the Hamiltonian that is too small to judge the metric by.
    pub slack: f64,
}

/// The number of ridges.
pub struct Room {
    /// So many are allowed, and so many more for each state.
    pub base: f64,
    pub per_state: f64,
    /// Each of so many rounds adds this share.
    pub rounds: usize,
    pub growth: f64,
    /// The fit's matrix has the square of this many entries.
    pub most: f64,
    /// The fewest that the first fit adds, and a later one.
    pub first_added: usize,
    pub later_added: usize,
    /// The directions that are drawn for each that is added.
    pub candidates: usize,
}

/// The fit of the ridges to the samples.
pub struct Fit {
    /// The steps of each of a round's two fits, and of its only one once the room is full.
    pub steps: [usize; 2],
    /// Coefficients are pulled towards their start by this share of the relative loss, within these bounds.
    pub hold: f64,
    pub hold_bounds: [f64; 2],
    /// Directions are pulled by this share of the loss.
    pub anchor: f64,
    /// A ridge along which the samples barely vary is treated as if they varied by this share: in that
    /// pull, and in the scores of its two lowest terms.
    pub least_seen: f64,
    pub least_seen_terms: [f64; 2],
}

/// The move from the present law towards a fit.
pub struct Step {
    /// The shares of the move that are tried in turn. The last is only for the first fit, which may be wild.
    pub shares: [f64; 4],
    /// Two laws' costs are equal within this share of the gap, plus a constant.
    pub relative_slack: f64,
    pub slack: f64,
    /// The factors on the caution after a whole move, a part of one, and none.
    pub caution: [f64; 3],
    /// At this caution, fits change too little to matter.
    pub most_caution: f64,
    /// If the caution reaches this before any network has beaten the opening law, training starts again
    /// from that law on new paths, up to so many times.
    pub restart_caution: f64,
    pub restarts: usize,
}

pub const SETTINGS: Settings = Settings {
    opening: Opening { losses: 0.0625, doublings: 3, points: 16.0, believed: 0.7 },
    goal: Goal {
        first: 2e-5,
        growth: 1.3,
        last: 3e-3,
        noisy_expense: 1.5,
        cheap_states: 12.0,
        clipped: 0.2,
        failure: 10.0,
        stall_rounds: 5,
        stall_share: 0.9,
    },
    samples: Samples {
        first: 1536.0,
        added: 256.0,
        rounds: 16,
        per_step: 0.1,
        per_path: [3.0, 32.0],
        replayed: 0.125,
        hard: 15.0,
        jitter: 0.2,
    },
    reach: Reach {
        closer: 0.7,
        many_lost: 0.6,
        further: 1.25,
        few_lost: 0.2,
        least: 0.02,
        hopeless: 0.8,
    },
    weights: Weights { doubted_gap: 0.3, doubted_medians: 5.0, trust: [0.02, 3.0], slack: 1e-7 },
    room: Room {
        base: 40.0,
        per_state: 2.0,
        rounds: 20,
        growth: 0.05,
        most: 600.0,
        first_added: 16,
        later_added: 8,
        candidates: 4,
    },
    fit: Fit {
        steps: [25, 35],
        hold: 3e-4,
        hold_bounds: [1e-10, 1e-4],
        anchor: 0.01,
        least_seen: 0.05,
        least_seen_terms: [2e-3, 6e-4],
    },
    step: Step {
        shares: [1.0, 0.5, 0.2, 0.02],
        relative_slack: 0.1,
        slack: 1e-4,
        caution: [0.5, 2.0, 4.0],
        most_caution: 500.0,
        restart_caution: 16.0,
        restarts: 2,
    },
};
