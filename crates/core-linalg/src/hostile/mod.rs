//! Property tests of bad input, for the method crates' own tests.
//!
//! [`calls`] spoils the arguments of a good call, and [`files`] spoils a saved file.

mod files;
mod spoiler;

use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

pub use files::files;
pub use spoiler::Spoiler;

use crate::progress;

/// Runs `job`, and cancels it after `patience` reports, since an absurd count may be legal.
/// Returns its outcome, or `None` after a panic, and how often it reported.
fn watch<T>(patience: usize, job: impl FnOnce() -> T) -> (Option<T>, usize) {
    let reports = Rc::new(Cell::new(0));
    let heard = Rc::clone(&reports);
    let observer = move |_| {
        heard.set(heard.get() + 1);
        if heard.get() > patience { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| progress::observe(observer, job)));
    (outcome.ok(), reports.get())
}

/// Runs a job that must succeed, and returns the patience that its spoiled versions get.
fn patience_for<T, E: Display>(good: impl FnOnce() -> Result<T, E>) -> usize {
    let (outcome, reports) = watch(usize::MAX, good);
    if let Err(error) = outcome.expect("the good input caused a panic") {
        panic!("the good input was refused: {error}");
    }
    3 * reports + 30
}

fn is_finite(answer: &impl Debug) -> bool {
    let text = format!("{answer:?}");
    !text.split(|c: char| !c.is_alphanumeric()).any(|word| word == "NaN" || word == "inf")
}

/// Spoils each argument of `call` in every way, and then several at once.
///
/// `call` takes its arguments through the [`Spoiler`], and returns whatever must be finite.
///
/// # Panics
///
/// If a call panics, accepts a NaN, or returns a NaN or an infinity.
pub fn calls<T: Debug, E: Display>(call: impl Fn(&Spoiler) -> Result<T, E>) {
    let good = Spoiler::new(&[]);
    let patience = patience_for(|| call(&good));
    let fault = |plan: &[(usize, usize)]| {
        let spoiler = Spoiler::new(plan);
        let fault = match watch(patience, || call(&spoiler)).0 {
            None => "panicked",
            Some(Ok(_)) if spoiler.gave_nan() => "accepted a NaN",
            Some(Ok(answer)) if !is_finite(&answer) => "gave an answer that is not finite",
            Some(_) => return None,
        };
        Some(format!("{fault} with {}", spoiler.log()))
    };
    let ways = good.ways();
    assert!(!ways.is_empty(), "the call took no argument through the spoiler");
    let faults: Vec<String> = ways.iter().filter_map(|&way| fault(&[way])).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    let (rng_seed, failure_persistence) = (RngSeed::Fixed(0), None);
    let config = Config { cases: 32, rng_seed, failure_persistence, ..Config::default() };
    let plans = vec(proptest::sample::select(ways), 2..4);
    let holds = |plan: Vec<_>| fault(&plan).map_or(Ok(()), |fault| Err(TestCaseError::fail(fault)));
    if let Err(failure) = TestRunner::new(config).run(&plans, holds) {
        panic!("{failure}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::{self, InputError};

    #[test]
    fn a_call_that_checks_its_input_passes() {
        calls(|spoil| {
            let x = spoil.number(2.0);
            check::positive("x", x).map(|()| x.sqrt())
        });
    }

    #[test]
    #[should_panic(expected = "gave an answer that is not finite")]
    fn an_overflow_is_found() {
        calls(|spoil| {
            let x = spoil.number(2.0);
            check::positive("x", x).map(|()| x * x)
        });
    }

    #[test]
    #[should_panic(expected = "panicked with")]
    fn an_unchecked_length_is_found() {
        calls(|spoil| Ok::<_, InputError>(spoil.indices(&[0, 1])[1]));
    }
}
