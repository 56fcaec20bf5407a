//! A glance at a model's graph, to guess whether its strong components are worth finding.

use core_linalg::random::Stream;

use crate::Model;

/// The states that are looked at first, and the most that are searched from each.
const PROBES: usize = 4;
const PROBED: usize = 512;

/// The least number of steps that such a search must take. Where it takes fewer, everything is near.
const LEAST_DEPTH: usize = 10;

/// The most transitions that one search reads.
const MOST_READ: usize = 1 << 15;

/// A smaller model would be searched whole.
pub(super) const PROBED_STATES: usize = PROBES * PROBED;

/// Whether all searches but one find a long way that does not lead back.
pub(super) fn seems_acyclic(model: &Model) -> bool {
    let mut stream = Stream::new(0, 0);
    (0..PROBES).filter(|_| !never_returns(model, stream.below(model.states()))).nth(1).is_none()
}

/// Whether a short search from `state` leads far away or to an end, and not back.
fn never_returns(model: &Model, state: usize) -> bool {
    let (mut reader, mut front) = (model.reader(), vec![state]);
    let (mut seen, mut depth, mut read) = (std::collections::HashSet::from([state]), 0, 0);
    while !front.is_empty() {
        for from in std::mem::take(&mut front) {
            for pair in model.pairs().of(from) {
                for next in reader.row(from, pair).support().filter(|&next| next != from) {
                    read += 1;
                    if next == state || seen.len() >= PROBED || read > MOST_READ {
                        return next != state && depth >= LEAST_DEPTH;
                    }
                    front.extend(seen.insert(next).then_some(next));
                }
            }
        }
        depth += 1;
    }
    true
}
