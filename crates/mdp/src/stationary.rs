//! The stationary distribution of a chain.
//!
//! A small residual proves nothing where the chain crosses between two regions only rarely. So an
//! iteration counts only if a second start comes to the same answer, and elimination does the rest.

use core_linalg::random::Stream;
use core_linalg::{parallel, progress};

use crate::Error;
use crate::model::Row;
use crate::span::two_sum;
use crate::sparse::{Censoring, Csr, Resolvent, System, along_the_flow};

/// Classes up to this size are always eliminated, which gets even the smallest chances right.
const SMALL: usize = 500;

/// A class with fewer than one in so many of the states is a small share of them.
const SMALL_SHARE: usize = 64;

/// A step is cut in two, for the threads, from so many transitions on. Each part has a sum of its own.
const SHARED: usize = 1 << 16;

/// Elimination is tried before iteration if it takes so many nanoseconds, and so many for each entry.
const QUICK_ELIMINATION: [f64; 2] = [3e7, 1000.0];

/// Two iterations have found the distribution if they are this near each other, with this residual.
const AGREEMENT: f64 = 1e-9;
const RESIDUAL: f64 = 1e-13;

/// Two that differ although only rounding is left of their residuals get so many further solves.
const REFINEMENTS: usize = 2;

/// A disturbance of this total size is rounding.
const VANISHED: f64 = 1e-15;

/// A chain is too slow to step if a disturbance keeps this share over so many steps.
const SLOW: (usize, f64) = (16, 0.4);

/// One that keeps this share over so many may be periodic, and is made to stay put with this chance.
const PERIODIC: (usize, f64) = (4, 0.6);
const LAZINESS: f64 = 0.2;

/// Inverse iteration's shift from the eigenvalue one, the share of the residual that each solve may
/// leave, and its most solves.
const SHIFT: f64 = 1e-12;
const FORCING: f64 = 1e-6;
const MOST_SOLVES: usize = 30;

/// The distribution of a chain that has one closed class.
pub(crate) fn distribution(matrix: &Csr) -> Result<Vec<f64>, Error> {
    match &matrix.graph().closed_classes()[..] {
        [class] => {
            let (weights, mut all) = (of_closed(matrix, class)?, vec![0.0; matrix.order()]);
            class.iter().zip(weights).for_each(|(&state, weight)| all[state as usize] = weight);
            Ok(all)
        }
        several => Err(Error::SeveralClasses {
            first: several[0][0] as usize,
            second: several[1][0] as usize,
        }),
    }
}

/// The distribution over the `members` of a closed class, which are in ascending order.
pub(crate) fn of_closed(matrix: &Csr, members: &[u32]) -> Result<Vec<f64>, Error> {
    if members.len() == 1 {
        return Ok(vec![1.0]);
    }
    if members.len() == matrix.order() {
        return of_class(matrix);
    }
    // A search is quicker than a table of all states only for a small class.
    let places = (SMALL_SHARE * members.len() >= matrix.order()).then(|| {
        let mut places = vec![0; matrix.order()];
        (0u32..).zip(members).for_each(|(place, &state)| places[state as usize] = place);
        places
    });
    let search = |next| members.partition_point(|&member| (member as usize) < next);
    let mut class = Csr::default();
    for &state in members {
        for (next, p) in matrix.row(state as usize) {
            class.push(
                places.as_ref().map_or_else(|| search(next), |places| places[next] as usize),
                p,
            );
        }
        class.end_row();
    }
    of_class(&class).map_err(|mut error| {
        if let Error::DistributionNotConverged { last, .. } = &mut error {
            let weights = std::mem::replace(last, vec![0.0; matrix.order()]);
            members.iter().zip(weights).for_each(|(&state, weight)| last[state as usize] = weight);
        }
        error
    })
}

/// The distribution of a chain whose states all lead to each other.
fn of_class(class: &Csr) -> Result<Vec<f64>, Error> {
    let (states, entries) = (class.order(), class.columns.len() as f64);
    let transpose = || Csr::from_entries(states, |all| class.for_each(|i, j, p| all.put(j, i, p)));
    if states <= SMALL
        && let Some(found) = eliminate(&transpose(), f64::INFINITY)?
    {
        return Ok(found);
    }
    let (first, second) = match propagate(class)? {
        (found, None) => return Ok(found),
        (first, Some(second)) => (first, second),
    };
    let transpose = transpose();
    if let Some(found) =
        eliminate(&transpose, QUICK_ELIMINATION[0] + QUICK_ELIMINATION[1] * entries)?
    {
        return Ok(found);
    }
    let mut ends = vec![(first, 0.0), (second, 0.0)];
    for round in 0..=REFINEMENTS {
        let refine = |(x, _)| iterate(class, &transpose, x, round > 0);
        ends = parallel::try_map(ends, 100.0 * entries, refine)?;
        let gap: f64 = ends[0].0.iter().zip(&ends[1].0).map(|(a, b)| (a - b).abs()).sum();
        if ends[0].1 > RESIDUAL {
            break;
        } else if gap <= AGREEMENT {
            return Ok(ends.swap_remove(0).0);
        }
    }
    let (last, residual) = ends.swap_remove(0);
    eliminate(&transpose, f64::INFINITY)?.ok_or(Error::DistributionNotConverged { last, residual })
}

pub(crate) fn normalized(mut weights: Vec<f64>) -> Vec<f64> {
    let total: f64 = weights.chunks(256).map(|part| part.iter().sum::<f64>()).sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    weights
}

/// Steps a distribution, and beside it a random disturbance, until that has died out. If it is slow
/// to, the distribution comes with a second one, which lies where the disturbance lingers.
fn propagate(class: &Csr) -> Result<(Vec<f64>, Option<Vec<f64>>), Error> {
    let (states, mut stream) = (class.order(), Stream::new(0, 0));
    let start = |_| [1.0, stream.between(-1.0, 1.0)].map(|weight| weight / states as f64);
    let mut now: Vec<[f64; 2]> = (0..states).map(start).collect();
    let mut parts = vec![vec![[0.0; 2]; states]; if class.columns.len() < SHARED { 1 } else { 2 }];
    let length = states.div_ceil(parts.len());
    let (mut sizes, mut stay) = (vec![], 0.0);
    // Measuring costs as much as a step does, if rows are short.
    let stride = if class.columns.len() < 16 * states { 4 } else { 1 };
    let is_mixed = loop {
        let [mass, surplus] = now.iter().fold([0.0; 2], |sum, x| [sum[0] + x[0], sum[1] + x[1]]);
        let (mut size, surplus) = (0.0, surplus / mass);
        for now in &mut now {
            now[1] -= surplus * now[0];
            size += now[1].abs();
        }
        sizes.push(size);
        let shrank_by = |steps: usize| {
            sizes.len().checked_sub(steps / stride + 1).map_or(0.0, |k| size / sizes[k])
        };
        if size <= VANISHED || shrank_by(SLOW.0) > SLOW.1 {
            break size <= VANISHED;
        }
        // A lazy chain has the same distribution, and no period.
        if shrank_by(PERIODIC.0) > PERIODIC.1 {
            stay = LAZINESS;
        }
        for _ in 0..stride {
            progress::report("finding the stationary distribution", sizes.len(), None)?;
            let tasks = parallel::blocks(states, length).zip(&mut parts);
            parallel::for_each(tasks, 2.0 * class.columns.len() as f64, |(own, next)| {
                let next = &mut next[..];
                next.fill([0.0; 2]);
                for (state, now) in own.clone().zip(&now[own]) {
                    for (to, p) in class.row(state) {
                        next[to] = [next[to][0] + p * now[0], next[to][1] + p * now[1]];
                    }
                }
            });
            for (part, kept) in parts.iter().zip([stay, 1.0]) {
                for (now, arrived) in now.as_flattened_mut().iter_mut().zip(part.as_flattened()) {
                    *now = kept * *now + (1.0 - stay) * arrived;
                }
            }
        }
    };
    let lane = |k: usize| normalized(now.iter().map(|x| x[k].max(0.0)).collect());
    Ok((lane(0), (!is_mixed).then(|| lane(1))))
}

/// The distribution by elimination, unless that takes more than about `most` nanoseconds.
fn eliminate(transpose: &Csr, most: f64) -> Result<Option<Vec<f64>>, Error> {
    const RADIX: f64 = (1u128 << 127) as f64;
    let states = transpose.order();
    let Some(factors) = Censoring::new(transpose, None, most)? else {
        return Ok(None);
    };
    // A drift takes the weights beyond any double, so each is a number times a power of the radix.
    let mut weights = vec![(1.0, 0i32); states];
    let shares: [f64; 10] = std::array::from_fn(|k| RADIX.recip().powi(k as i32));
    let rescaled =
        |(number, power): (f64, i32), to: i32| number * shares[((to - power) as usize).min(9)];
    for (place, terms) in factors.equations() {
        let mut power =
            terms.clone().map(|(later, _)| weights[later].1).max().unwrap_or(i32::MIN / 2);
        let mut number: f64 = terms.map(|(later, w)| w * rescaled(weights[later], power)).sum();
        if !number.is_finite() {
            return Ok(None);
        }
        while number > RADIX {
            (number, power) = (number / RADIX, power + 1);
        }
        while number > 0.0 && number < 1.0 {
            (number, power) = (number * RADIX, power - 1);
        }
        weights[place] = (number, power);
    }
    let top = weights.iter().map(|weight| weight.1).max().unwrap_or(0);
    let weight = |&place: &u32| rescaled(weights[place as usize], top);
    Ok(Some(normalized(factors.places().iter().map(weight).collect())))
}

/// What flows into each state, less what flows out. Each flow is rounded once and summed exactly, so
/// rounding does not pass for a trickle between two regions.
fn net_flows(class: &Csr, x: &[f64]) -> Vec<f64> {
    let mut totals = vec![[0.0; 2]; x.len()];
    let mut add = |state: usize, flow: f64| {
        let [high, low] = totals[state];
        let (sum, lost) = two_sum(high, flow);
        totals[state] = [sum, low + lost];
    };
    class.for_each(|from, to, p| {
        add(to, p * x[from]);
        add(from, -p * x[from]);
    });
    totals.into_iter().map(|[high, low]| high + low).collect()
}

/// Inverse iteration from `x`, until only rounding is left; to `refine`, one solve even then. Also
/// returns the residual's size.
fn iterate(
    class: &Csr,
    transpose: &Csr,
    mut x: Vec<f64>,
    refine: bool,
) -> Result<(Vec<f64>, f64), Error> {
    let n = class.order();
    let longest = (0..n).map(|i| transpose.row(i).len().max(class.row(i).len())).max().unwrap_or(0);
    let floor = (Row::depth(longest) + 2) as f64 * f64::EPSILON;
    let system = System {
        matrix: transpose,
        discount: 1.0 - SHIFT,
        transposed: true,
        up_to_a_constant: true,
    };
    let (mut resolvent, mut solves) = (Resolvent::new(0.0), 0);
    loop {
        let mut step = net_flows(class, &x);
        let residual: f64 = step.iter().map(|step| step.abs()).sum();
        let order = || along_the_flow(class, &(0..n as u32).collect::<Vec<_>>());
        let floor = if refine && solves == 0 { 0.0 } else { floor };
        let width = (FORCING * residual).max(0.1 * floor) / n as f64;
        solves += 1;
        if residual <= floor
            || solves > MOST_SOLVES
            || !resolvent.solve(&system, order, &mut step, width)?
        {
            return Ok((x, residual));
        }
        x = normalized(x.iter().zip(&step).map(|(x, step)| (x + step).max(0.0)).collect());
    }
}
