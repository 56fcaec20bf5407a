//! The numbers that steer the grid solver.

/// What depends on the number of states. Sizes are cells along an axis, in the geometric mean.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The mesh on which the box is sought.
    pub coarsest: f64,
    /// The last mesh, at unit effort.
    pub finest: f64,
    /// From one mesh to the next.
    pub ratio: f64,
    /// The relative change between meshes that ends the refinement, at unit effort.
    pub tolerance: f64,
    /// The first room beyond the region, in its widths. Cells there are cheap with few states.
    pub room: f64,
}

pub(super) struct Settings {
    pub sizes: [Sizes; super::MAX_STATES],
    /// The most nodes times steps over a finite horizon, at unit effort. Each one is kept.
    pub node_steps: f64,
    /// In discrete time, the same for nodes times steps times the outcomes of a step.
    pub node_outcomes: f64,
    /// A draw has this many points for the root of the cells, over the states and the draws squared. None
    /// is beyond so many deviations.
    pub points: f64,
    pub farthest_draw: f64,
    /// The most steps in continuous time. They are of second order, so more gain little.
    pub time_steps: usize,
    /// The states of the region at which changes are measured.
    pub probes: usize,

    /// One width away from where the paths go, cells are this many times as wide.
    pub flare: f64,
    /// Cells shrink towards a bound that a control presses on, where the value is singular. This
    /// many factors of e in the distance get as many cells as the region does.
    pub grading: f64,
    /// An axis gets at most this many times the mean number of cells.
    pub aspect: f64,
    /// A wall that the paths feel moves this many times as far from the region.
    pub widening: f64,
    /// The widenings in a row that may fail to help. If every path is lost, twice as many may.
    pub patience: usize,
    /// A valley of the value is narrow if a mode of its curvature, with a unit diagonal, is below this.
    pub valley: f64,
    /// The regulator's paths are taken to go half as far as they could, and the walls start at this.
    pub regulated_room: f64,
    /// Where the paths go is where this share of them come.
    pub visited: f64,
    /// A state has escaped if the walls account for this share of its value.
    pub escaped: f64,

    /// The most policy iterations on one mesh. A poor guess at a singular value needs dozens.
    pub iterations: usize,
    /// While the box is sought, a fall by this share anywhere may be a better route on its way.
    pub front: f64,
    /// They end at this share of the change from the mesh before. Going far below it gains nothing.
    pub enough: f64,
    /// After so many that do not bring the change below this share of its least, the correction may
    /// only shrink, which ends any cycle.
    pub stalls: usize,
    pub progress: f64,
    /// With no regulator to start from, an iteration is an implicit step in time, at this many times
    /// the slowest rate. So a poor guess can neither give a law of infinite cost, nor have its
    /// corrections paid for ever. The rate fades once the relative change is below one over the second.
    pub damping: f64,
    pub damping_fade: f64,
    /// A bend is believed up to this many times the least of its neighbours'.
    pub bend_slack: f64,
    /// Among several wells, a correction takes off at most this share of the cost above the least.
    /// Beside a quadratic well it takes half.
    pub rebate: f64,
    /// A value that falls to this share of itself in an iteration has no bend worth using.
    pub collapse: f64,
    /// The share of their residual to which a law's equations are solved, and the most iterations.
    /// The law will change again.
    pub evaluation: (f64, usize),
    /// The same where noise spreads the error, so that a small residual can hide a large one.
    pub diffusion: (f64, usize),
    /// The same for where the paths go, and for where they end up.
    pub surveying: (f64, usize),
    pub distribution: (f64, usize),
    /// The distribution is of first order, so it is found on up to this many times the cells.
    pub distribution_cells: f64,
    /// The most steps of a search for a control. The next iteration goes on from there.
    pub newton_steps: usize,
    /// A control that changes the noise moves by at most this many times its size in an iteration.
    pub stride: f64,
    /// On 32 cells, a step along the flow crosses at most so many, and turns by at most this angle.
    pub step_limits: [f64; 2],
    /// Long steps pay at cliffs, and bias a smooth value. They have their full length once a mesh
    /// changes the value by the first of these, and shorten with its root, down to the second share.
    pub smooth: [f64; 2],
    /// A step along the flow is one of these shares of the longest.
    pub step_shares: [f64; 3],

    /// Crossing a bound that cannot be kept costs this many times the value's typical slope.
    pub breach_price: f64,
    /// Where the model gives no number, the value is this many times the typical one.
    pub ceiling: f64,
    /// A bound counts as kept if the state creeps across it by this share of a cell, in the time
    /// that matters. So a stock that must run out still has a finite value.
    pub creep: f64,
    /// Without a discount, this share of the slowest rate stands in, so that any law has a value.
    pub stand_in_discount: f64,
    /// Without a discount, a state that idles next to a free resting place between the nodes pays
    /// for this many of the slowest time constants. More than a true approach costs, so never instead.
    pub idling: f64,
    /// It is next to one if it pays no more than a quadratic cost would, this many cells away.
    pub idle_cells: f64,

    /// Tabulated controls are refined until they change by this many times the value's tolerance.
    pub control_tolerance: f64,
    /// A value that changes by more than this from the mesh before is no answer.
    pub unresolved: f64,
    /// Nor is one that changes by more than this in the last iteration.
    pub unsettled: f64,
    /// Nor is one from which more than this share of the paths escape.
    pub lost: f64,
}

pub(super) const SETTINGS: Settings = Settings {
    sizes: [
        Sizes { coarsest: 128.0, finest: 8192.0, ratio: 2.0, tolerance: 2e-5, room: 4.0 },
        Sizes { coarsest: 32.0, finest: 256.0, ratio: 2.0, tolerance: 5e-4, room: 0.5 },
        Sizes { coarsest: 16.0, finest: 64.0, ratio: 1.6, tolerance: 2e-3, room: 0.3 },
        Sizes { coarsest: 12.0, finest: 24.0, ratio: 1.4, tolerance: 5e-3, room: 0.2 },
    ],
    node_steps: 1e6,
    node_outcomes: 1.5e7,
    points: 4.0,
    farthest_draw: 4.4,
    time_steps: 256,
    probes: 512,
    flare: 10.0,
    grading: 6.0,
    aspect: 2.0,
    widening: 2.5,
    patience: 3,
    valley: 0.05,
    regulated_room: 1.5,
    visited: 5e-3,
    escaped: 0.01,
    iterations: 150,
    front: 2e-3,
    enough: 0.08,
    stalls: 8,
    progress: 0.9,
    damping: 6.0,
    damping_fade: 5.0,
    bend_slack: 1.4,
    rebate: 0.75,
    collapse: 0.3,
    evaluation: (0.05, 8),
    diffusion: (1e-3, 200),
    surveying: (1e-3, 40),
    distribution: (1e-8, 2000),
    distribution_cells: 16.0,
    newton_steps: 16,
    stride: 4.0,
    step_limits: [14.0, 1.5],
    smooth: [0.02, 0.4],
    step_shares: [1.0, 0.45, 0.15],
    breach_price: 30.0,
    ceiling: 1e3,
    creep: 1e-2,
    stand_in_discount: 1e-6,
    idling: 10.0,
    idle_cells: 8.0,
    control_tolerance: 4.0,
    unresolved: 0.1,
    unsettled: 0.01,
    lost: 0.9,
};
