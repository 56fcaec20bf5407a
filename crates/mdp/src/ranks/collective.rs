//! The ranks, and the collective operations between them.
//!
//! Every operation starts with a handshake, in which each rank tells all others its place in the
//! program. A rank that has failed sends its handshake from the end of the call, so the others
//! never wait for it. They see the mismatch and *halt*: they communicate no more until they too
//! reach the end of the call.

use std::ops::Range;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

/// The failure of a [`Communicator`].
pub type LinkError = Box<dyn std::error::Error + Send + Sync>;

/// Two of MPI's collective operations, on 32-bit words. They are called only on the thread that
/// calls the solver.
pub trait Communicator: Send + Sync {
    /// This rank's number, from zero.
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// `MPI_Allgather`: fills `all` with each rank's `own` in turn.
    fn all_gather(&self, own: &[u32], all: &mut [u32]) -> Result<(), LinkError>;

    /// `MPI_Alltoallv`: the words for each rank, and those from each, lie in turn and have these counts.
    fn all_to_all(
        &self,
        sent: (&[u32], &[usize]),
        received: (&mut [u32], &[usize]),
    ) -> Result<(), LinkError>;
}

/// The most numbers that a rank may send with a handshake.
const NUMBERS: usize = 7;

/// The bytes for each rank in a round of an exchange, which are enough to hide a network's latency.
const MESSAGE: usize = 1 << 18;

/// The ranks that share a model.
#[derive(Clone)]
pub struct Ranks {
    communicator: Arc<dyn Communicator>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    /// Whether a call is under way, whose end will settle the outcome.
    pub is_busy: bool,
    pub is_halted: bool,
    /// How the communicator failed, if it has.
    pub broken: Option<String>,
}

/// A number for the place in the program that has called.
#[track_caller]
fn place() -> f64 {
    let caller = Location::caller();
    let file: u32 = caller.file().bytes().map(u32::from).sum();
    f64::from(file) * 1e7 + f64::from(caller.line()) * 1e3 + f64::from(caller.column())
}

impl Ranks {
    /// The ranks of `communicator`.
    pub fn new(communicator: impl Communicator + 'static) -> Self {
        Self { communicator: Arc::new(communicator), state: Arc::default() }
    }

    /// This rank's number, from zero.
    pub fn rank(&self) -> usize {
        self.communicator.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.communicator.size()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `operation` unless this rank has halted, and halts if that fails.
    fn attempt(
        &self,
        operation: impl FnOnce(&dyn Communicator) -> Result<(), LinkError>,
    ) -> Option<()> {
        if self.state().is_halted {
            return None;
        }
        let Err(error) = operation(&*self.communicator) else { return Some(()) };
        let mut state = self.state();
        (state.is_halted, state.broken) = (true, Some(error.to_string()));
        None
    }

    /// Each rank's `numbers`, unless this rank halts.
    #[track_caller]
    pub(super) fn handshake<const N: usize>(&self, numbers: [f64; N]) -> Option<Vec<[f64; N]>> {
        let (mut own, mut all) = ([place(); 1 + NUMBERS], vec![[0.0; 1 + NUMBERS]; self.size()]);
        own[1..=N].copy_from_slice(&numbers);
        self.attempt(|link| link.all_gather(cast_slice(&own), cast_slice_mut(&mut all)))?;
        if all.iter().any(|other| other[0] != own[0]) {
            self.state().is_halted = true;
            return None;
        }
        Some(all.iter().map(|other| std::array::from_fn(|k| other[1 + k])).collect())
    }

    /// Each rank's items, unless this rank halts. An item is a whole number of words.
    #[track_caller]
    pub(super) fn gather<T: Pod>(&self, own: &[T]) -> Option<Vec<Vec<T>>> {
        let lengths = self.handshake([own.len() as f64])?;
        let room = lengths.iter().fold(1, |room, length| room.max(length[0] as usize));
        let (mut padded, mut all) = (own.to_vec(), vec![T::zeroed(); room * self.size()]);
        padded.resize(room, T::zeroed());
        self.attempt(|link| link.all_gather(cast_slice(&padded), cast_slice_mut(&mut all)))?;
        let parts = all.chunks(room).zip(lengths);
        Some(parts.map(|(part, [length])| part[..length as usize].to_vec()).collect())
    }

    /// Sends so many of the numbered items to each rank in turn, and receives likewise, unless this
    /// rank halts. It goes in rounds, so that its buffers stay small.
    #[track_caller]
    pub(super) fn exchange<T: Pod>(
        &self,
        (item, to): (impl Fn(usize) -> T, &[usize]),
        (received, from): (&mut [T], &[usize]),
    ) -> Option<()> {
        let bytes = size_of::<T>() * received.len().max(to.iter().sum());
        let wishes = self.handshake([bytes.div_ceil(MESSAGE * self.size()) as f64])?;
        let rounds = wishes.iter().fold(0, |most, wish| most.max(wish[0] as usize));
        let words = |pieces: &[Range<usize>]| -> Vec<usize> {
            pieces.iter().map(|piece| piece.len() * size_of::<T>() / size_of::<u32>()).collect()
        };
        let (mut outbox, mut inbox) = (vec![], vec![]);
        for round in 0..rounds {
            let [to, from] = [to, from].map(|counts| pieces(counts, round, rounds));
            outbox.clear();
            to.iter().for_each(|piece| outbox.extend(piece.clone().map(&item)));
            inbox.resize(from.iter().map(Range::len).sum(), T::zeroed());
            self.attempt(|link| {
                let sent = (cast_slice(&outbox), &words(&to)[..]);
                link.all_to_all(sent, (cast_slice_mut(&mut inbox), &words(&from)))
            })?;
            let mut rest = &inbox[..];
            for piece in from {
                received[piece.clone()].copy_from_slice(rest.split_off(..piece.len())?);
            }
        }
        Some(())
    }
}

/// One round's piece of each rank's items, which lie in turn and have these `counts`.
fn pieces(counts: &[usize], round: usize, rounds: usize) -> Vec<Range<usize>> {
    let piece = |end: &mut usize, &count: &usize| {
        let start = std::mem::replace(end, *end + count);
        Some(start + count * round / rounds..start + count * (round + 1) / rounds)
    };
    counts.iter().scan(0, piece).collect()
}
