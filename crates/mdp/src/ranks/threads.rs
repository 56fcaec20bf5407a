//! Ranks that are threads, with which to try a program where there is no MPI.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

use super::collective::{Communicator, LinkError, Ranks};

struct Channels {
    rank: usize,
    to: Vec<Sender<Vec<u32>>>,
    from: Mutex<Vec<Receiver<Vec<u32>>>>,
}

impl Channels {
    /// Sends a part to each rank, and receives their parts in turn.
    fn swap<'p>(
        &self,
        parts: impl Iterator<Item = &'p [u32]>,
        mut received: &mut [u32],
    ) -> Result<(), LinkError> {
        self.to.iter().zip(parts).try_for_each(|(to, part)| to.send(part.into()))?;
        for from in self.from.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let part = from.recv()?;
            received.split_off_mut(..part.len()).ok_or("too many words")?.copy_from_slice(&part);
        }
        Ok(())
    }
}

impl Communicator for Channels {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn all_gather(&self, own: &[u32], all: &mut [u32]) -> Result<(), LinkError> {
        self.swap(std::iter::repeat(own), all)
    }

    fn all_to_all(
        &self,
        (mut sent, counts): (&[u32], &[usize]),
        (received, _): (&mut [u32], &[usize]),
    ) -> Result<(), LinkError> {
        self.swap(counts.iter().filter_map(|&count| sent.split_off(..count)), received)
    }
}

/// Runs `job` on `size` threads, as so many ranks, and returns the result of each.
pub fn on_threads<T: Send>(size: usize, job: impl Fn(&Ranks) -> T + Sync) -> Vec<T> {
    let mut senders = vec![vec![]; size];
    let mut inbox = || {
        let connect = |to: &mut Vec<_>| {
            let (sender, receiver) = channel();
            to.push(sender);
            receiver
        };
        Mutex::new(senders.iter_mut().map(connect).collect())
    };
    let inboxes: Vec<_> = (0..size).map(|_| inbox()).collect();
    thread::scope(|scope| {
        let start = |(rank, (to, from))| {
            let (job, ranks) = (&job, Ranks::new(Channels { rank, to, from }));
            scope.spawn(move || job(&ranks))
        };
        let threads: Vec<_> = senders.into_iter().zip(inboxes).enumerate().map(start).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| panic::resume_unwind(panic))).collect()
    })
}
