use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};

const HEAVY: f64 = 1e9;

#[test]
fn results_and_errors_keep_the_items_order() {
    assert_eq!(parallel::map(0..500, HEAVY, |i| 2 * i), (0..1000).step_by(2).collect::<Vec<_>>());
    let failing = parallel::try_map(0..500, HEAVY, |i| if i >= 70 { Err(i) } else { Ok(i) });
    assert_eq!(failing, Err(70));
}

#[test]
fn small_and_nested_jobs_stay_on_their_thread() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    pool.install(|| {
        assert_eq!((parallel::threads(1e3), parallel::threads(HEAVY)), (1, 3));
        assert_eq!(parallel::map(0..9, HEAVY, |_| parallel::threads(HEAVY)), [1; 9]);
    });
}

#[test]
fn cancelling_stops_every_thread() {
    let started = AtomicUsize::new(0);
    let job = || {
        parallel::try_for_each(0..usize::MAX, HEAVY, |_| {
            progress::report("work", started.fetch_add(1, Ordering::Relaxed), None)
        })
    };
    assert_eq!(progress::observe(|_| ControlFlow::Break(()), job), Err(Cancelled));
    assert_eq!(progress::report("afterwards", 0, None), Ok(()));
}
