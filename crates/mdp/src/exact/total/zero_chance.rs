//! Finds from the graph alone the states whose chance of reaching a goal is zero.
//!
//! Once they are set aside, some policy is sure to leave the others. If the chance is the least, every policy is.

use core_linalg::check;
use core_linalg::simd::prefetch;

use crate::sparse::AHEAD;
use crate::{Error, Model, Objective};

/// A transition, in the list of those that enter a state.
#[derive(Clone, Copy)]
struct Link {
    state: u32,
    pair: u32,
    /// The place of the list's next link.
    rest: u32,
}

/// The place of the end of a list.
const END: u32 = u32::MAX;

/// Closes the `open` states whose chance of the `goal` is zero. Returns a policy that attains that
/// zero.
pub(super) fn close_states(
    model: &Model,
    goal: &[usize],
    objective: Objective,
    open: &mut Vec<bool>,
) -> Result<Vec<u32>, Error> {
    let (pairs, (mut lists, links)) = (model.pairs(), entering(model, open)?);
    let (mut policy, mut may_reach) = (pairs.first_policy(), vec![false; pairs.len() + 1]);
    let mut has_chance = vec![false; open.len()];
    let mut queue: Vec<u32> =
        goal.iter().map(|&state| std::mem::replace(&mut lists[state], END)).collect();
    let mut done = 0;
    while let Some(mut place) = queue.get(done).copied() {
        crate::report_now_and_then("searching the states", done, open.len())?;
        prefetch(&links, queue.get(done + AHEAD).map_or(0, |&later| later as usize));
        while let Some(link) = links.get(place as usize) {
            let state = link.state as usize;
            place = link.rest;
            if objective == Objective::Minimize {
                // The policy moves on to the first pair that may still avoid the goal.
                may_reach[link.pair as usize] = true;
                let (own, end) = (&mut policy[state], pairs.first[state + 1]);
                while *own < end && may_reach[*own as usize] {
                    *own += 1;
                }
                if *own < end {
                    continue;
                }
            }
            if !std::mem::replace(&mut has_chance[state], true) {
                queue.push(lists[state]);
            }
        }
        done += 1;
    }
    *open = has_chance;
    Ok(policy)
}

/// Linked lists of the transitions that enter each state from an `open` one: their starts, and the
/// links. A reversed graph would take two passes to build, and building is most of the work if few
/// states can reach the goal.
fn entering(model: &Model, open: &[bool]) -> Result<(Vec<u32>, Vec<Link>), Error> {
    let (mut reader, entries) = (model.reader(), model.index.entries);
    check::range(
        "the number of transitions",
        entries as f64,
        entries < END as usize,
        "below 2^32",
    )?;
    check::memory("the transitions' graph", (size_of::<Link>() * entries) as f64)?;
    let (mut lists, mut links) = (vec![END; open.len()], Vec::with_capacity(entries));
    reader.for_each_move(open, |state, pair, next| {
        let rest = std::mem::replace(&mut lists[next], links.len() as u32);
        links.push(Link { state: state as u32, pair: pair as u32, rest });
    })?;
    Ok((lists, links))
}
