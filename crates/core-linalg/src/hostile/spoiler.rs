//! The ways in which an argument can be bad.

use std::cell::{Cell, RefCell};
use std::fmt::Debug;
use std::panic::Location;

use faer::{Mat, MatRef};

const NUMBERS: [f64; 9] =
    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -1.0, 1e-300, 1e150, 1e300, f64::MAX];
const ENTRIES: [f64; 4] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300];
const SCALES: [f64; 6] = [0.0, -1.0, 1e-300, 1e-150, 1e150, 1e300];

/// Hands a call its arguments: each as it was given, or spoiled.
#[derive(Default)]
pub struct Spoiler {
    /// The arguments to spoil, by the order in which they are asked for, and the way for each.
    plan: Vec<(usize, usize)>,
    /// How many ways each argument so far had.
    offered: RefCell<Vec<usize>>,
    log: RefCell<Vec<String>>,
    gave_nan: Cell<bool>,
}

impl Spoiler {
    pub(super) fn new(plan: &[(usize, usize)]) -> Self {
        Self { plan: plan.to_vec(), ..Self::default() }
    }

    /// Every argument that was asked for, with each of its ways.
    pub(super) fn ways(&self) -> Vec<(usize, usize)> {
        let offered = self.offered.borrow();
        let each = |argument| (0..offered[argument]).map(move |way| (argument, way));
        (0..offered.len()).flat_map(each).collect()
    }

    pub(super) fn log(&self) -> String {
        self.log.borrow().join(", and ")
    }

    pub(super) fn gave_nan(&self) -> bool {
        self.gave_nan.get()
    }

    /// `good`, or one of `bad`.
    #[track_caller]
    pub fn one_of<T: Debug>(&self, good: T, bad: impl IntoIterator<Item = T>) -> T {
        let bad: Vec<T> = bad.into_iter().collect();
        let argument = self.offered.borrow().len();
        self.offered.borrow_mut().push(bad.len());
        let planned = self.plan.iter().find(|way| way.0 == argument);
        let Some(spoiled) = planned.and_then(|way| bad.into_iter().nth(way.1)) else { return good };
        let shown = format!("{spoiled:?}").replace('\n', "");
        self.gave_nan.set(self.gave_nan.get() || shown.contains("NaN"));
        self.log.borrow_mut().push(format!("{shown:.100} at {}", Location::caller()));
        spoiled
    }

    /// A real number.
    #[track_caller]
    pub fn number(&self, good: f64) -> f64 {
        self.one_of(good, NUMBERS)
    }

    /// A count or an index.
    #[track_caller]
    pub fn count(&self, good: usize) -> usize {
        self.one_of(good, [0, 1, good + 1, 1 << 40, usize::MAX])
    }

    /// A list of counts or indices.
    #[track_caller]
    pub fn indices(&self, good: &[usize]) -> Vec<usize> {
        let altered = [0, 1 << 40, usize::MAX].map(|first| [&[first], &good[1..]].concat());
        let resized = [Vec::new(), good[1..].to_vec(), [good, &good[..1]].concat()];
        self.one_of(good.to_vec(), altered.into_iter().chain(resized))
    }

    /// A vector.
    #[track_caller]
    pub fn vector(&self, good: &[f64]) -> Vec<f64> {
        let altered = ENTRIES.map(|first| [&[first], &good[1..]].concat());
        let scaled = SCALES.map(|scale| good.iter().map(|entry| scale * entry).collect());
        let resized = [Vec::new(), good[1..].to_vec(), [good, &good[..1]].concat()];
        self.one_of(good.to_vec(), altered.into_iter().chain(scaled).chain(resized))
    }

    /// A matrix.
    #[track_caller]
    pub fn matrix(&self, good: MatRef<f64>) -> Mat<f64> {
        let (m, n) = good.shape();
        let altered = ENTRIES.map(|first| {
            Mat::from_fn(m, n, |i, j| if (i, j) == (0, 0) { first } else { good[(i, j)] })
        });
        let scaled = SCALES.map(|scale| Mat::from_fn(m, n, |i, j| scale * good[(i, j)]));
        let shapes = [(0, 0), (0, n), (m, 0), (1, n), (m + 1, n), (m, n - 1), (m, n + 1)];
        let resized =
            shapes.map(|shape| Mat::from_fn(shape.0, shape.1, |i, j| good[(i % m, j % n)]));
        self.one_of(good.to_owned(), altered.into_iter().chain(scaled).chain(resized))
    }
}
