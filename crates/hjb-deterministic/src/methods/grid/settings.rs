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

fn knob(name: &str, usual: f64) -> f64 { std::env::var(format!("K_{name}")).ok().and_then(|text| text.parse().ok()).unwrap_or(usual) }
pub(super) static SETTINGS: std::sync::LazyLock<Settings> = std::sync::LazyLock::new(|| Settings {
    sizes: [
        Sizes { coarsest: 128.0, finest: 8192.0, ratio: 2.0, tolerance: 2e-5, room: 4.0 },
        Sizes { coarsest: 32.0, finest: 256.0, ratio: 2.0, tolerance: 5e-4, room: 0.5 },
        Sizes { coarsest: 16.0, finest: 64.0, ratio: 1.6, tolerance: 2e-3, room: 0.3 },
        Sizes { coarsest: 12.0, finest: 24.0, ratio: 1.4, tolerance: 5e-3, room: 0.2 },
    ],
    node_steps: knob("g_node_steps", 1000000.0) as _,
    time_steps: knob("g_time_steps", 256.0) as _,
    probes: knob("g_probes", 512.0) as _,
    flare: knob("g_flare", 10.0) as _,
    grading: knob("g_grading", 6.0) as _,
    aspect: knob("g_aspect", 2.0) as _,
    widening: knob("g_widening", 2.5) as _,
    patience: knob("g_patience", 3.0) as _,
    valley: knob("g_valley", 0.05) as _,
    regulated_room: knob("g_regulated_room", 1.5) as _,
    visited: knob("g_visited", 0.005) as _,
    escaped: knob("g_escaped", 0.01) as _,
    iterations: knob("g_iterations", 150.0) as _,
    front: knob("g_front", 0.002) as _,
    enough: knob("g_enough", 0.08) as _,
    stalls: knob("g_stalls", 8.0) as _,
    progress: knob("g_progress", 0.9) as _,
    damping: knob("g_damping", 6.0) as _,
    damping_fade: knob("g_damping_fade", 5.0) as _,
    bend_slack: knob("g_bend_slack", 1.4) as _,
    collapse: knob("g_collapse", 0.3) as _,
    evaluation: (knob("g_evaluation0", 0.05) as _, knob("g_evaluation1", 8.0) as _),
    diffusion: (knob("g_diffusion0", 0.001) as _, knob("g_diffusion1", 200.0) as _),
    surveying: (knob("g_surveying0", 0.001) as _, knob("g_surveying1", 40.0) as _),
    distribution: (knob("g_distribution0", 1e-08) as _, knob("g_distribution1", 2000.0) as _),
    distribution_cells: knob("g_distribution_cells", 16.0) as _,
    newton_steps: knob("g_newton_steps", 16.0) as _,
    stride: knob("g_stride", 4.0) as _,
    step_limits: [knob("g_step_limits0", 14.0) as _, knob("g_step_limits1", 1.5) as _],
    smooth: [knob("g_smooth0", 0.02) as _, knob("g_smooth1", 0.4) as _],
    step_shares: [knob("g_step_shares0", 1.0) as _, knob("g_step_shares1", 0.45) as _, knob("g_step_shares2", 0.15) as _],
    breach_price: knob("g_breach_price", 30.0) as _,
    ceiling: knob("g_ceiling", 1000.0) as _,
    creep: knob("g_creep", 0.01) as _,
    stand_in_discount: knob("g_stand_in_discount", 1e-06) as _,
    idling: knob("g_idling", 10.0) as _,
    idle_cells: knob("g_idle_cells", 8.0) as _,
    control_tolerance: knob("g_control_tolerance", 4.0) as _,
    unresolved: knob("g_unresolved", 0.1) as _,
    unsettled: knob("g_unsettled", 0.01) as _,
    lost: knob("g_lost", 0.9) as _,
});
