//! Ranks on MPI, through the `mpi` crate.

use mpi::Count;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives};

use super::collective::{Communicator, LinkError};

/// `MPI_COMM_WORLD`. Keep what `mpi::initialize` returns for as long as this is used.
#[derive(Clone, Copy, Debug)]
pub struct World;

/// The counts and the displacements, as MPI takes them.
fn layout(counts: &[usize]) -> Result<(Vec<Count>, Vec<Count>), LinkError> {
    Count::try_from(counts.iter().sum::<usize>()).map_err(|_| "over 2^31 words in one exchange")?;
    let counts: Vec<Count> = counts.iter().map(|&count| count as Count).collect();
    let starts = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
    Ok((counts.clone(), starts.collect()))
}

impl Communicator for World {
    fn rank(&self) -> usize {
        SimpleCommunicator::world().rank() as usize
    }

    fn size(&self) -> usize {
        SimpleCommunicator::world().size() as usize
    }

    fn all_gather(&self, own: &[u32], all: &mut [u32]) -> Result<(), LinkError> {
        layout(&[all.len()])?;
        SimpleCommunicator::world().all_gather_into(own, all);
        Ok(())
    }

    fn all_to_all(
        &self,
        sent: (&[u32], &[usize]),
        received: (&mut [u32], &[usize]),
    ) -> Result<(), LinkError> {
        let (to, from) = (layout(sent.1)?, layout(received.1)?);
        SimpleCommunicator::world().all_to_all_varcount_into(
            &Partition::new(sent.0, to.0, to.1),
            &mut PartitionMut::new(received.0, from.0, from.1),
        );
        Ok(())
    }
}
