//! The checks of states and discounts that many entry points share.

use core_linalg::check::{self, InputError};

/// Requires `state`, which is entry `place` of the argument `name`, to be below `count`.
#[inline(always)]
pub(crate) fn check_state(
    name: &str,
    place: usize,
    state: usize,
    count: usize,
) -> Result<(), InputError> {
    if state < count { Ok(()) } else { out_of_range(name, place, state, count) }
}

#[cold]
fn out_of_range(name: &str, place: usize, state: usize, count: usize) -> Result<(), InputError> {
    let requirement = format!("a state from 0 to {}", count - 1);
    // A negative number from a binding has wrapped around, and is shown as it was given.
    check::range(&format!("{name}[{place}]"), state as isize as f64, false, &requirement)
}

/// Requires each of `states` to be below `count`.
pub(crate) fn check_states(name: &str, states: &[usize], count: usize) -> Result<(), InputError> {
    states.iter().enumerate().try_for_each(|(place, &state)| check_state(name, place, state, count))
}

pub(crate) fn check_discount(discount: f64) -> Result<(), InputError> {
    check::range("discount", discount, (0.0..=1.0).contains(&discount), "from 0 to 1")
}

pub(crate) fn check_discount_below_one(discount: f64) -> Result<(), InputError> {
    check::range("discount", discount, (0.0..1.0).contains(&discount), "at least 0 and below 1")
}
