//! The numbers that steer descent on paths. Distances are in the spreads of the paths.

pub struct Settings {
    /// The blocks of paths that are followed side by side, and the steps of each in an update. Longer
    /// windows trust the critic less, and are noisier.
    pub blocks: usize,
    pub window: usize,
    /// The width of the networks, and the linear maps that each blends over a finite horizon.
    pub width: usize,
    pub maps: usize,
    /// The updates and the peak rate of each short training that measures the units. The first only
    /// measures.
    pub warm_ups: [(usize, f64); 3],
    /// The last updates of each, in which the paths are measured.
    pub recorded: usize,
    /// The updates of the last training at unit effort, and its peak rate.
    pub updates: f64,
    pub rate: f64,
    /// The paths that set the value's level, at unit effort.
    pub calibration: f64,
    /// The step is chosen so that a state's drift plus the variance of its noise is about this.
    pub pace: f64,
    /// The fewest and the most steps in the horizon, or in the time that the discount allows.
    pub steps: [f64; 2],
    /// A control's spread keeps at least this share from one training to the next, since a short
    /// training may not have learned to use it yet.
    pub shrinkage: f64,
    /// A control approaches its bound smoothly over this distance, so that its gradient never
    /// vanishes.
    pub rounding: f64,
    /// A step that breaks a limit by its whole scale costs this many spreads of the value.
    pub penalty: f64,
    /// A path this far out starts again.
    pub astray: f64,
    /// A sample's gradient is clipped at this many times the median.
    pub outlier: f64,
    /// This share of the paths from a box start at a random time, so that the law knows the whole box
    /// at every time.
    pub late_starts: f64,
}

pub const SETTINGS: Settings = Settings {
    blocks: 2,
    window: 8,
    width: 48,
    maps: 2,
    warm_ups: [(1, 0.0), (40, 4e-3), (40, 4e-3)],
    recorded: 4,
    updates: 1500.0,
    rate: 3e-3,
    calibration: 2048.0,
    pace: 0.1,
    steps: [24.0, 2000.0],
    shrinkage: 0.1,
    rounding: 0.2,
    penalty: 30.0,
    astray: 30.0,
    outlier: 10.0,
    late_starts: 0.25,
};
