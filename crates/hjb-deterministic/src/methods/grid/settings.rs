//! The numbers that steer the grid solver.

use core_linalg::krylov::Goal;

use crate::law::table::MAX_STATES;

/// What depends on the number of states. Sizes are cells along an axis, in the geometric mean.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    /// The mesh on which the box is widened.
    pub coarsest: f64,
    /// The last mesh, at unit effort.
    pub finest: f64,
    /// The factor on the cells from one mesh to the next.
    pub ratio: f64,
    /// The relative change between meshes that ends the refinement, at unit effort.
    pub tolerance: f64,
    /// The first margin around the region, in its widths. With few states a wide one costs little.
    pub room: f64,
}

pub(super) struct Settings {
    pub sizes: [Sizes; MAX_STATES],
    /// The most nodes times steps over a finite horizon, at unit effort. All are kept in memory.
    pub node_steps: f64,
    /// In discrete time, the most nodes times steps times outcomes of a step, at unit effort.
    pub node_outcomes: f64,
    /// A normal draw has `points · √cells / (states + draws²)` quadrature points.
    pub points: f64,
    /// The range of those points, in standard deviations.
    pub farthest_draw: f64,
    /// The time steps for each cell of an axis, in continuous time. Each mesh shortens the steps with
    /// the cells, so that the change between meshes shows the errors of both.
    pub steps_per_cell: f64,
    /// The time left is this power of the steps left. A value may be singular at the horizon, as when
    /// all wealth must be spent by then, and its error is then in proportion to the last step.
    pub time_grading: f64,
    /// The highest power of the time left that the time steps are fitted to.
    pub steepest: f64,
    /// Changes are averaged over each of this many equal parts of a horizon, and the worst counts.
    pub periods: usize,
    /// The number of states of the region at which changes are measured.
    pub probes: usize,

    /// Cells are this many times wider at one width's distance from where the paths go.
    pub flare: f64,
    /// Cells shrink towards a bound that a control presses on, where the value is singular. This
    /// many factors of e in the distance get as many cells as the region does.
    pub grading: f64,
    /// An axis gets at most this many times the mean number of cells.
    pub aspect: f64,
    /// The factor on a wall's distance from the region each time that it moves out.
    pub widening: f64,
    /// A wall moves out if it causes this share of the doubt that the worst wall does.
    pub wall_share: f64,
    /// The widenings in a row that may fail to help. If nearly every path escapes, twice as many.
    pub patience: usize,
    /// The mesh is rotated if the regulator's curvature, scaled to a unit diagonal, has an eigenvalue
    /// below this.
    pub valley: f64,
    /// The first margin is at least this many times the distance that the regulator's paths can go.
    pub regulated_room: f64,
    /// A node's coordinate counts as visited if this share of the paths pass it.
    pub visited: f64,
    /// A state has escaped if this share of its value is in doubt.
    pub escaped: f64,

    /// The most policy iterations on one mesh. A poor guess at a singular value needs dozens.
    pub iterations: usize,
    /// Iterations on a coarse mesh go on while the value falls by this share at any node, because a
    /// better route may be spreading from there towards the region.
    pub front: f64,
    /// Iterations end at this share of the tolerance, or at `enough` of the change from the mesh
    /// before. Beyond that the mesh's own error dominates.
    pub iteration_tolerance: f64,
    pub enough: f64,
    /// A change or a doubt has made progress if it falls below this share of its least so far.
    pub progress: f64,
    /// After this many iterations without progress the correction may only shrink, which ends cycles.
    pub stalls: usize,
    /// With no regulator to start from, each iteration is an implicit time step at this many times the
    /// slowest rate. That keeps the value finite under the poor laws of the first iterations.
    pub damping: f64,
    /// The damping falls in proportion once the relative change is below one over this.
    pub damping_fade: f64,
    /// The limiter allows a second derivative up to this many times the least among its neighbours.
    pub limiter_slack: f64,
    /// With several equilibria, a correction removes at most this share of the running cost's excess
    /// over the cheapest. Next to a quadratic minimum the exact correction removes half.
    pub largest_correction: f64,
    /// Where an iteration leaves only this share of the value, its second differences are not trusted.
    pub collapse: f64,
    /// A law's linear equations are solved roughly, because the law will change again.
    pub evaluation: Goal,
    /// Under noise or switching a small residual can hide a large error, so they are solved further.
    pub diffusion: Goal,
    /// The equations for the doubt and for where the paths go.
    pub coverage: Goal,
    /// The equations of the stationary distribution, which are nearly singular.
    pub distribution: Goal,
    /// The distribution is of first order, so it is found on up to this many times the cells.
    pub distribution_cells: f64,
    /// The most steps of a search for a control. The next iteration goes on from there.
    pub newton_steps: usize,
    /// A control that changes the noise moves by at most this many times its size in an iteration.
    pub stride: f64,
    /// On a mesh of 32 cells, the most cells that a step along the flow crosses, and the most radians
    /// by which it turns.
    pub step_cells: f64,
    pub step_turn: f64,
    /// Long steps resolve discontinuities better but bias a smooth value. They may turn by all of
    /// `step_turn` if the last refinement changed the value by `rough_change`. Below that the share
    /// falls as the square root of the change, down to `least_turn`.
    pub rough_change: f64,
    pub least_turn: f64,
    /// A step along the flow is one of these shares of the longest.
    pub step_shares: [f64; 3],

    /// Crossing a bound that cannot be kept costs this many times the value's typical slope.
    pub breach_price: f64,
    /// Where the model is undefined, the value is this many times the typical one.
    pub ceiling: f64,
    /// A bound counts as kept if the state crosses it by under this share of a cell before the future
    /// stops mattering. This gives a finite value to a stock that must run out.
    pub creep: f64,
    /// An undiscounted problem is discounted at this share of the slowest rate, so that every law has
    /// a finite value.
    pub stand_in_discount: f64,
    /// Without a discount, a path may end next to a free equilibrium that lies between nodes, by paying
    /// its running cost for this many of the slowest time constants. That is more than a real approach
    /// costs, so it is chosen only where the mesh cannot resolve one.
    pub idling: f64,
    /// A node may do so if it pays no more than a quadratic cost would, this many cells away.
    pub idle_cells: f64,

    /// Tabulated controls are refined until they change by this many times the value's tolerance.
    pub control_tolerance: f64,
    /// A law's table drops the nodes and times that interpolation gives to within this relative error
    /// at unit effort. The law's cost is of second order in it.
    pub thinning: f64,
    /// By default no table is thinned to fewer than this many bytes, since little would be gained.
    pub small_table: usize,
    /// If a table still takes over this many bytes, it is worth simulating smaller ones. Each is
    /// `table_growth` times the size of the one before.
    pub large_table: usize,
    pub table_growth: usize,
    /// The solver fails if the value at time zero changed by more than `unresolved` from the mesh before, or by more
    /// than `unsettled` in the last iteration, or if over the share `lost` of the paths escape.
    pub unresolved: f64,
    pub unsettled: f64,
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
    steps_per_cell: 0.5,
    time_grading: 2.0,
    steepest: 16.0,
    periods: 16,
    probes: 512,
    flare: 10.0,
    grading: 6.0,
    aspect: 2.0,
    widening: 2.5,
    wall_share: 0.1,
    patience: 3,
    valley: 0.05,
    regulated_room: 1.5,
    visited: 5e-3,
    escaped: 0.01,
    iterations: 150,
    front: 2e-3,
    iteration_tolerance: 0.1,
    enough: 0.08,
    progress: 0.9,
    stalls: 8,
    damping: 6.0,
    damping_fade: 5.0,
    limiter_slack: 1.4,
    largest_correction: 0.75,
    collapse: 0.3,
    evaluation: Goal { reduction: 0.05, max_iterations: 8 },
    diffusion: Goal { reduction: 1e-3, max_iterations: 200 },
    coverage: Goal { reduction: 1e-3, max_iterations: 40 },
    distribution: Goal { reduction: 1e-8, max_iterations: 2000 },
    distribution_cells: 16.0,
    newton_steps: 16,
    stride: 4.0,
    step_cells: 14.0,
    step_turn: 1.5,
    rough_change: 0.02,
    least_turn: 0.4,
    step_shares: [1.0, 0.45, 0.15],
    breach_price: 30.0,
    ceiling: 1e3,
    creep: 1e-2,
    stand_in_discount: 1e-6,
    idling: 10.0,
    idle_cells: 8.0,
    control_tolerance: 4.0,
    thinning: 5e-4,
    small_table: 200_000,
    large_table: 1_500_000,
    table_growth: 3,
    unresolved: 0.1,
    unsettled: 0.01,
    lost: 0.9,
};
