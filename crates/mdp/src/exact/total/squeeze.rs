//! Proves values that are all but right, without settling which of several equal actions takes longest.
//!
//! Brackets that are widened in proportion to their size have room to spare only beside the exits. Sweeps
//! spread it, and the least trace outweighs rounding. A sweep that widens no bracket is a proof, as in
//! Hartmanns and Kaminski, "Optimistic value iteration".

use core_linalg::progress::{self, Cancelled};

use super::bracket::{Answer, Bracket};
use super::part::Part;

/// The sweeps in a row that may fail to leave clearly fewer brackets in doubt.
const MOST_IDLE: usize = 4;

/// Replaces the brackets by proved ones that add at most `width` to what is `inherited`, if it can soon.
pub(super) fn prove(
    part: &Part,
    heads: &[bool],
    answer: &mut Answer,
    [width, inherited]: [f64; 2],
    sweeps: &mut usize,
    max_sweeps: usize,
) -> Result<bool, Cancelled> {
    // The lesser of two upper bounds is one too. This one holds however long a policy dawdles.
    let top = part.best_end().map_or(f64::INFINITY, |best| best.high);
    let widened = |value: &Bracket| {
        let wide = value.widened(0.25 * width * value.scale());
        Bracket { high: wide.high.min(top), ..wide }
    };
    let mut values: Vec<Bracket> = answer.values.iter().map(widened).collect();
    let (mut fewest, mut idle) = (usize::MAX, 0);
    while idle < MOST_IDLE && *sweeps < max_sweeps {
        progress::report("bounding the values", *sweeps, None)?;
        *sweeps += 1;
        let mut in_doubt = 0;
        for (state, held) in answer.policy.iter().map(|&pair| pair as usize).enumerate() {
            let (old, mut new) = (values[state], part.value(held, &values));
            if part.choices(state).len() > 1 {
                part.for_each_high(state, &values, |_, high| {
                    new.high = if high > new.high { high } else { new.high }
                });
            }
            new.high = if new.high > top { top } else { new.high };
            in_doubt += usize::from(heads[state] & !(old.low <= new.low && new.high <= old.high));
            values[state] = Bracket { size: new.size.max(new.high.abs()), ..new };
        }
        if in_doubt == 0 {
            let is_narrow = Bracket::widest(values.iter().copied()) <= width + inherited;
            answer.values = if is_narrow { values } else { std::mem::take(&mut answer.values) };
            return Ok(is_narrow);
        }
        (fewest, idle) =
            if in_doubt < fewest - fewest / 16 { (in_doubt, 0) } else { (fewest, idle + 1) };
    }
    Ok(false)
}
