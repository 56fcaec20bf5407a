//! Samples a model's graph, to guess whether its strong components are worth finding.

use core_linalg::random::Stream;

use crate::Model;

/// The number of searches, and the most states that each visits.
const PROBES: usize = 4;
const PROBED: usize = 512;

/// A search that fills up in fewer steps than this suggests a model that is quick to cross, and so
/// has cycles.
const LEAST_DEPTH: usize = 10;

/// The most transitions that one search reads.
const MOST_READ: usize = 1 << 15;

/// A smaller model would be searched whole.
pub(super) const PROBED_STATES: usize = PROBES * PROBED;

/// Whether all searches, or all but one, go deep without returning to their start.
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
