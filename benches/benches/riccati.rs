//! Riccati and Lyapunov equations of unstable plants with a third as many inputs as states.

use core_linalg::dense::product;
use core_linalg::random::Stream;
use criterion::BenchmarkId;
use faer::Mat;
use hjb_deterministic::riccati::{Iteration, Kalman, Lyapunov, Regulator, Time, zero_order_hold};

fn main() {
    let mut criterion = benches::quick().configure_from_args();
    for (name, time) in [("continuous", Time::Continuous), ("discrete", Time::Discrete)] {
        let mut group = criterion.benchmark_group(format!("riccati {name}"));
        for n in [4, 40, 400] {
            let (m, mut stream) = (n / 3, Stream::new(0, 0));
            let [a, b, c] = [n, m, n].map(|columns| {
                Mat::from_fn(n, columns, |_, _| 1.2 * stream.normal() / (columns as f64).sqrt())
            });
            let (q, r) = (product(c.transpose(), c.as_ref()), Mat::identity(m, m));
            let drifted = &a * (1.0 + 1e-6);
            let [plant, drifted] = [&a, &drifted].map(|a| {
                Regulator::new(time, a.as_ref(), b.as_ref(), q.as_ref(), r.as_ref()).unwrap()
            });
            let solution = plant.solve().unwrap();
            let lyapunov = |a| Lyapunov::new(time, a, q.as_ref()).unwrap();
            let (stable, unstable) =
                (lyapunov(solution.closed_loop.as_ref()), lyapunov(a.as_ref()));

            let mut measure = |job: &str, run: &dyn Fn() -> f64| {
                group.bench_function(BenchmarkId::new(job, n), |bencher| bencher.iter(run));
            };
            measure("cold", &|| plant.solve().unwrap().residual);
            measure("warm", &|| drifted.solve_from(solution.x.as_ref()).unwrap().residual);
            measure("stable Lyapunov", &|| stable.cost().unwrap().residual);
            measure("unstable Lyapunov", &|| unstable.cost().unwrap().residual);
            let kalman =
                Kalman::new(time, a.as_ref(), b.transpose(), q.as_ref(), r.as_ref()).unwrap();
            measure("Kalman", &|| kalman.solve().unwrap().residual);
            let horizon = || match time {
                Time::Continuous => plant.over_times(&[0.0, 1.0, 2.0], q.as_ref()),
                Time::Discrete => plant.over_steps(10, q.as_ref()),
            };
            measure("horizon", &|| horizon().unwrap().x[0][(0, 0)]);
            let newton =
                || Iteration::newton_kleinman(&drifted, solution.gain.as_ref())?.solve(1e-10, 20);
            measure("Newton-Kleinman", &|| newton().unwrap().residual);
            if time == Time::Continuous {
                measure("hold", &|| {
                    zero_order_hold(a.as_ref(), b.as_ref(), 0.1).unwrap().a[(0, 0)]
                });
            }
        }
    }
    criterion.final_summary();
}
