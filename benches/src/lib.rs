//! What the benchmarks share.

use std::time::Duration;

use criterion::Criterion;

/// Short measurements, so that the whole suite takes minutes. The command line can lengthen them.
pub fn quick() -> Criterion {
    let (warm_up, measurement) = (Duration::from_millis(100), Duration::from_millis(400));
    Criterion::default().sample_size(10).warm_up_time(warm_up).measurement_time(measurement)
}
