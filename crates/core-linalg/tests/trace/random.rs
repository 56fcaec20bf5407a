use core_linalg::random::Stream;

fn normals(seed: u64, block: u64, count: usize) -> Vec<f64> {
    let mut draws = vec![0.0; count];
    Stream::new(seed, block).fill_normal(&mut draws);
    draws
}

/// Requires a count of rare events within four standard deviations of its mean.
#[track_caller]
fn assert_frequency(found: usize, trials: usize, probability: f64) {
    let mean = trials as f64 * probability;
    assert!((found as f64 - mean).abs() < 4.0 * mean.sqrt(), "{found} where {mean} is expected");
}

#[test]
fn gaussian_tails_have_the_right_weight() {
    let tails = [(0.0, 0.5), (1.0, 0.158_655_25), (3.0, 1.349_898e-3), (4.5, 3.397_673e-6)];
    let draws = normals(1, 0, 8_000_003);
    for (level, probability) in tails {
        for side in [-1.0, 1.0] {
            let beyond = draws.iter().filter(|&&z| side * z > level).count();
            assert_frequency(beyond, draws.len(), probability);
        }
    }
}

#[test]
fn draws_are_uncorrelated_within_and_between_streams() {
    let count = 100_000;
    let first = normals(1, 2, count);
    let lagged = (1..=32).map(|lag| normals(1, 2, count + lag).split_off(lag));
    for other in lagged.chain([(1, 3), (2, 2), (2, 1)].map(|(s, b)| normals(s, b, count))) {
        let mean = |f: fn(f64) -> f64| {
            first.iter().zip(&other).map(|(&a, &b)| f(a) * f(b)).sum::<f64>() / count as f64
        };
        let limit = 4.5 / (count as f64).sqrt();
        assert!(mean(|z| z).abs() < limit && mean(|z| z * z - 1.0).abs() < 2.0 * limit);
    }
    assert_eq!(first, normals(1, 2, count));
}

#[test]
fn uniform_draws_and_indices_are_even() {
    let (mut stream, mut draws) = (Stream::new(3, 0), vec![0.0; 70_005]);
    stream.fill_uniform(&mut draws);
    let mut counts = [[0; 7]; 3];
    for draw in &draws {
        let mut order = [0, 1, 2, 3, 4, 5, 6];
        stream.shuffle(&mut order);
        for (counts, bin) in
            counts.iter_mut().zip([(draw * 7.0) as usize, stream.below(7), order[0]])
        {
            counts[bin] += 1;
        }
    }
    counts.as_flattened().iter().for_each(|&count| assert_frequency(count, draws.len(), 1.0 / 7.0));
}
