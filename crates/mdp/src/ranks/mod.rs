//! One model across the ranks of a cluster.
//!
//! Each rank holds a run of the states, with their rows and the values that those rows read. Make
//! [`Ranks`] from a [`Communicator`], and give them to [`Model::split_pairs`](crate::Model::split_pairs),
//! [`Model::split_step`](crate::Model::split_step) or
//! [`Model::split_generated`](crate::Model::split_generated). Every rank must then make the same calls.

mod collective;
#[cfg(feature = "mpi")]
mod mpi;
mod numbering;
mod outcome;
mod share;
mod threads;

pub use collective::{Communicator, LinkError, Ranks};
pub(crate) use numbering::Marks;
#[doc(hidden)]
pub use outcome::Failure;
pub(crate) use share::Share;
pub use threads::on_threads;

#[cfg(feature = "mpi")]
pub use self::mpi::World;
