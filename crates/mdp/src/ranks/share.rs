//! A rank's share of the states: all that the solvers know of ranks.
//!
//! Their vectors have an entry for each of the rank's own states. They get the entries that rows read
//! from [`Share::extended`], and take every sum, range or verdict over states through the share, so that
//! all ranks decide alike. In one process each of these gives back what it is given.
//!
//! After a halt their results are meaningless, and are discarded. Long loops leave early by
//! [`Share::check`].

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use core_linalg::progress::Cancelled;

use super::collective::Ranks;
use super::numbering::{Marks, Numbering};
use super::outcome::digest;
use crate::Error;
use crate::span::Span;

/// The default is the share of a process that has all the states.
#[derive(Clone, Default)]
pub(crate) struct Share {
    ranks: Option<Ranks>,
    /// Each rank's first state, and the number of states.
    starts: Option<Arc<[usize]>>,
    halo: Option<Arc<Halo>>,
}

/// The values that go between ranks before rows are read.
struct Halo {
    numbering: Numbering,
    /// The own states that the others read.
    wanted: Delivery,
}

/// The own states that the ranks have named to this one.
struct Delivery {
    states: Vec<u32>,
    /// How many came from each rank, and how many this rank named to each.
    from: Vec<usize>,
    to: Vec<usize>,
}

impl fmt::Debug for Share {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Share").field(&self.own()).finish()
    }
}

impl Share {
    /// Ranks that have not yet divided the states.
    pub fn among(ranks: &Ranks) -> Self {
        Self { ranks: Some(ranks.clone()), ..Self::default() }
    }

    /// Gives each rank the states from its entry of `starts` to the next.
    pub fn divided(&self, starts: Vec<usize>) -> Self {
        Self { starts: Some(starts.into()), ..self.clone() }
    }

    /// Gives the ranks equal runs of so many states.
    pub fn evenly(ranks: &Ranks, states: usize) -> Self {
        let start = |rank: usize| (states as u128 * rank as u128 / ranks.size() as u128) as usize;
        Self::among(ranks).divided((0..=ranks.size()).map(start).collect())
    }

    /// Arranges to fetch the values of the states that this rank's rows read.
    pub fn reading(&self, marks: Marks) -> Result<Self, Error> {
        let numbering = marks.finish(self.own().unwrap_or_default())?;
        let halo = Halo { wanted: self.deliver(numbering.ghosts())?, numbering };
        Ok(Self { halo: Some(Arc::new(halo)), ..self.clone() })
    }

    /// Of the `states` that any rank names, those of this rank, by its own numbers.
    pub fn named(&self, states: &[usize]) -> Result<Vec<usize>, Cancelled> {
        let mut rising = states.to_vec();
        rising.sort_unstable();
        Ok(self.deliver(rising.into_iter())?.states.iter().map(|&own| own as usize).collect())
    }

    /// Sends rising `states` to their owners.
    fn deliver(&self, states: impl Iterator<Item = usize>) -> Result<Delivery, Cancelled> {
        let (ranks, starts) = self.ranks.as_ref().zip(self.starts.as_ref()).ok_or(Cancelled)?;
        let (mut sent, mut to, mut owner) = (vec![], vec![0; ranks.size()], 0);
        for state in states {
            while state >= starts[owner + 1] {
                owner += 1;
            }
            sent.push((state - starts[owner]) as u32);
            to[owner] += 1;
        }
        let (mut from, ones) = (vec![0usize; to.len()], vec![1; to.len()]);
        ranks.exchange((|rank| to[rank], &ones), (&mut from, &ones)).ok_or(Cancelled)?;
        let mut received = vec![0; from.iter().sum()];
        ranks.exchange((|place| sent[place], &to), (&mut received, &from)).ok_or(Cancelled)?;
        Ok(Delivery { states: received, from, to })
    }

    pub fn is_split(&self) -> bool {
        self.ranks.is_some()
    }

    pub fn rank(&self) -> usize {
        self.ranks.as_ref().map_or(0, Ranks::rank)
    }

    /// This rank's states, if there are ranks.
    pub fn own(&self) -> Option<Range<usize>> {
        self.starts.as_ref().map(|starts| starts[self.rank()]..starts[self.rank() + 1])
    }

    /// The model's number for this rank's first state.
    pub fn first(&self) -> usize {
        self.own().map_or(0, |own| own.start)
    }

    /// The states of all ranks, if there are ranks.
    pub fn total(&self) -> Option<usize> {
        self.starts.as_ref()?.last().copied()
    }

    pub fn numbering(&self) -> Option<&Numbering> {
        self.halo.as_ref().map(|halo| &halo.numbering)
    }

    /// See [`Ranks::together`]. All communication must happen inside it.
    pub fn together<T>(&self, job: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        match &self.ranks {
            Some(ranks) => ranks.together(job),
            None => job(),
        }
    }

    /// Fails once this rank has halted.
    pub fn check(&self) -> Result<(), Cancelled> {
        let is_halted = self.ranks.as_ref().is_some_and(|ranks| ranks.state().is_halted);
        if is_halted { Err(Cancelled) } else { Ok(()) }
    }

    /// Requires all ranks to have been given the same `setting`.
    #[track_caller]
    pub fn agree(
        &self,
        name: &'static str,
        setting: impl FnOnce() -> Vec<u8>,
    ) -> Result<(), Error> {
        let Some(ranks) = &self.ranks else { return Ok(()) };
        let all = ranks.handshake([digest(&setting())]).ok_or(Cancelled)?;
        let differing = all.iter().position(|other| *other != all[0]);
        differing.map_or(Ok(()), |rank| Err(Error::RanksDiffer { name, rank }))
    }

    /// The ranks' `numbers`, joined in their order.
    #[track_caller]
    pub fn join<const N: usize>(
        &self,
        numbers: [f64; N],
        join: impl FnMut([f64; N], [f64; N]) -> [f64; N],
    ) -> [f64; N] {
        let Some(ranks) = &self.ranks else { return numbers };
        ranks.handshake(numbers).into_iter().flatten().reduce(join).unwrap_or(numbers)
    }

    #[track_caller]
    pub fn sum(&self, number: f64) -> f64 {
        self.join([number], |[a], [b]| [a + b])[0]
    }

    /// The greatest of each number over the ranks. NaN is ignored.
    #[track_caller]
    pub fn most<const N: usize>(&self, numbers: [f64; N]) -> [f64; N] {
        self.join(numbers, |a, b| std::array::from_fn(|k| a[k].max(b[k])))
    }

    #[track_caller]
    pub fn least(&self, number: f64) -> f64 {
        -self.most([-number])[0]
    }

    #[track_caller]
    pub fn all(&self, holds: bool) -> bool {
        self.least(holds.into()) == 1.0
    }

    #[track_caller]
    pub fn span(&self, span: Span) -> Span {
        let [below, high] = self.most([-span.low, span.high]);
        Span { low: -below, high }
    }

    /// Of the ranks that have a key and a number, those of the first with the least key.
    #[track_caller]
    pub fn least_by_key(&self, own: Option<[f64; 2]>) -> Option<[f64; 2]> {
        let pick = |a: [f64; 2], b: [f64; 2]| if a[0].is_nan() || b[0] < a[0] { b } else { a };
        Some(self.join(own.unwrap_or([f64::NAN; 2]), pick)).filter(|found| !found[0].is_nan())
    }

    /// The result of `value` on the rank that owns `state`, which is called with that rank's number
    /// for it.
    #[track_caller]
    pub fn at(&self, state: usize, value: impl FnOnce(usize) -> f64) -> f64 {
        let is_own = self.own().is_none_or(|own| own.contains(&state));
        self.sum(if is_own { value(state - self.first()) } else { 0.0 })
    }

    /// The items of all ranks, in their order.
    #[track_caller]
    pub fn gather<T: Pod>(&self, own: Vec<T>) -> Vec<T> {
        let Some(ranks) = &self.ranks else { return own };
        ranks.gather(&own).map_or(own, |all| all.concat())
    }

    /// Fills `ghosts` with their owners' `value` of them.
    #[track_caller]
    pub fn fetch<T: Pod>(&self, value: impl Fn(usize) -> T, ghosts: &mut [T]) {
        if let Some((ranks, halo)) = self.ranks.as_ref().zip(self.halo.as_ref()) {
            let Delivery { states, from: readers, to: owners } = &halo.wanted;
            ranks.exchange((|place| value(states[place] as usize), readers), (ghosts, owners));
        }
    }

    /// The `values` of this rank's states, and then those of its ghosts.
    #[track_caller]
    pub fn extended<'v, T: Pod>(&self, values: &'v [T]) -> Cow<'v, [T]> {
        let Some(numbering) = self.numbering() else { return values.into() };
        let (mut all, own) = (Vec::with_capacity(numbering.columns), numbering.own.len());
        all.extend_from_slice(&values[..own]);
        all.resize(numbering.columns, T::zeroed());
        self.fetch(|state| values[state], &mut all[own..]);
        all.into()
    }
}
