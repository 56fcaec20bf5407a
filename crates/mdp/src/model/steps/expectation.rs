//! The expected value of the next state, for the pairs of one task after another.

use std::ops::Range;

use core_linalg::parallel;
use core_linalg::progress::{self, Cancelled};
use core_linalg::simd::{self, Aligned, Real};
use core_linalg::trace::Function;

use super::batch::Batch;
use super::lattice::{Lattice, Layout};
use super::post_decision::PostDecision;
use super::product::{PADDING, Product};
use super::schedule::Task;
use super::structure::Structure;
use crate::Error;
use crate::ranks::Share;
use crate::sparse::Csr;

/// Post-decision states are worth their look-up if each has this many pairs.
const LEAST_GAIN: usize = 4;

/// Where the rows of the cores come from.
pub(super) enum Source {
    Stored(Csr),
    /// The rows of post-decision states, and the function that gives a core's.
    Shared(Csr, Function),
    /// They are too many to keep, and each sweep takes the steps again.
    Computed,
}

impl Source {
    /// Stores as much as fits in `budget` entries.
    pub fn new(
        structure: &Structure,
        events: &Lattice,
        period: usize,
        budget: usize,
    ) -> Result<Self, Error> {
        let (Structure { outcome, cores, .. }, room) = (structure, budget / events.count());
        let stored = |outcome: &Function, of: &Lattice| {
            rows(outcome, events, &structure.share, of.count(), |batch, points| {
                of.write(points.clone(), batch.start(outcome, points.len(), period));
            })
        };
        if cores.count() <= room {
            return Ok(Self::Stored(stored(outcome, cores)?));
        }
        let most = room.min(cores.count() / LEAST_GAIN).min(budget / structure.width());
        Ok(match PostDecision::find(outcome, cores, period, most)? {
            Some(found) => Self::Shared(stored(&found.outcome, &found.states)?, found.number),
            None => Self::Computed,
        })
    }

    /// Roughly the operations on registers of `lanes` numbers that all expectations take.
    pub fn work(&self, structure: &Structure, events: usize, lanes: usize) -> f64 {
        let (registers, cores) =
            (structure.width().div_ceil(lanes) as f64, structure.cores.count() as f64);
        match self {
            Self::Stored(rows) => rows.columns.len() as f64 * registers,
            Self::Shared(rows, _) => (rows.columns.len() as f64 + 4.0 * cores) * registers,
            Self::Computed => cores * events as f64 * (registers + 8.0),
        }
    }
}

/// The rows of `count` pairs, which `select` puts in a batch.
pub(super) fn rows(
    outcome: &Function,
    events: &Lattice,
    share: &Share,
    count: usize,
    select: impl Fn(&mut Batch, Range<usize>) + Sync,
) -> Result<Csr, Cancelled> {
    /// The batches whose rows are held apart at one time, before they join the rest.
    const ROUND: usize = 128;
    let (mut all, mut batches) = (Csr::default(), Batch::cut(0..count, events.count()).peekable());
    all.columns.reserve(count * events.count());
    all.weights.reserve(count * events.count());
    let mut parts = vec![Csr::default(); ROUND];
    while batches.peek().is_some() {
        let round: Vec<_> = batches.by_ref().take(ROUND).collect();
        let (used, work) =
            (round.len(), 5.0 * (round.len() * round[0].len() * events.count()) as f64);
        let tasks = round.into_iter().zip(&mut parts);
        parallel::try_for_each_with(tasks, work, Batch::default, |batch, (points, part)| {
            progress::report("making the model", points.start, Some(count))?;
            select(batch, points);
            clear(part);
            batch.push_rows(outcome, events, share, part);
            Ok(())
        })?;
        for part in &parts[..used] {
            let base = all.columns.len() as u32;
            all.offsets.extend(part.offsets[1..].iter().map(|end| base + end));
            all.columns.extend(&part.columns);
            all.weights.extend(&part.weights);
        }
    }
    all.columns.shrink_to_fit();
    all.weights.shrink_to_fit();
    Ok(all)
}

fn clear(rows: &mut Csr) {
    rows.offsets.truncate(1);
    rows.columns.clear();
    rows.weights.clear();
}

/// The discounted expectations of some values. Those of a faulty row are +∞.
pub(super) struct Expectations<'e, T> {
    source: &'e Source,
    structure: &'e Structure,
    events: Lattice,
    period: usize,
    discount: T,
    /// The values in the order of the next states, or else the post-decision states' expectations.
    ahead: Aligned<T>,
}

/// One thread's room for the expectations of a task.
#[derive(Default)]
pub(super) struct Slab<T> {
    values: Aligned<T>,
    batch: Batch,
    rows: Csr,
}

impl<'e, T: Real> Expectations<'e, T> {
    pub fn new(
        source: &'e Source,
        structure: &'e Structure,
        events: Lattice,
        period: usize,
        discount: f64,
    ) -> Self {
        Self {
            source,
            structure,
            events,
            period,
            discount: T::of(discount),
            ahead: Aligned::default(),
        }
    }

    /// Takes the `values`, which `layout` puts in the order of the next states.
    pub fn load(&mut self, layout: &Layout, values: &[T]) {
        self.ahead.resize(layout.count() + PADDING);
        layout.copy(values, &mut self.ahead);
        if let Source::Shared(rows, _) = self.source {
            let width = self.structure.width();
            let mut table = Aligned::zeros(rows.order() * width + PADDING);
            self.multiply(rows, 0..rows.order(), 0..width, &mut table);
            self.ahead = table;
        }
    }

    /// The expectations under each row of a task, over its window.
    pub fn of<'s>(&self, task: &Task, slab: &'s mut Slab<T>) -> &'s [T] {
        let (Structure { cores, outcome, .. }, width) = (self.structure, task.window.len());
        let Slab { values, batch, rows } = slab;
        values.resize(task.rows.len() * width + PADDING);
        let start = |points: &Range<usize>| (points.start - task.rows.start) * width;
        match self.source {
            Source::Stored(rows) => {
                self.multiply(rows, task.rows.clone(), task.window.clone(), values)
            }
            Source::Shared(_, number) => {
                for points in Batch::cut(task.rows.clone(), 1) {
                    let slots = values[start(&points)..].chunks_exact_mut(width);
                    for (slot, &row) in slots.zip(batch.on(number, cores, points, self.period)) {
                        let first = row as usize * self.structure.width() + task.window.start;
                        for (slot, &value) in slot.iter_mut().zip(&self.ahead[first..]) {
                            *slot = if row.is_nan() { T::of(f64::INFINITY) } else { value };
                        }
                    }
                }
            }
            Source::Computed => {
                for points in Batch::cut(task.rows.clone(), self.events.count()) {
                    cores.write(points.clone(), batch.start(outcome, points.len(), self.period));
                    clear(rows);
                    batch.push_rows(outcome, &self.events, &self.structure.share, rows);
                    self.multiply(
                        rows,
                        0..points.len(),
                        task.window.clone(),
                        &mut values[start(&points)..],
                    );
                }
            }
        }
        &values[..task.rows.len() * width]
    }

    fn multiply(&self, matrix: &Csr, rows: Range<usize>, window: Range<usize>, out: &mut [T]) {
        let (stride, width) = (self.structure.width(), window.len());
        let product = Product { matrix, rows, ahead: &self.ahead[window.start..], stride, width };
        simd::dispatch!(|simd| product.write(simd, self.discount, out));
    }
}
