//! The processes of a run, as one of them sees the others.

use tfc::{Result, Tensor};

/// Every rank makes the same calls in the same order.
pub trait Ranks {
    /// The number of this process, from 0.
    fn rank(&self) -> usize;

    fn count(&self) -> usize;

    /// Gives every rank the `bytes` of the first.
    fn broadcast(&self, bytes: &mut [u8]);

    /// Has the first rank `take` the `terms` of each rank in order, and hold only one at a time.
    /// Their types may differ in the first extent alone.
    fn gather(&self, terms: Tensor, take: &mut Take) -> Result<()>;
}

/// Gets the number of a rank, and its terms.
pub type Take<'a> = dyn FnMut(usize, Tensor) -> Result<()> + 'a;

/// Does `work` as one of the ranks that MPI has started if the run is `distributed`, or else alone.
pub fn with_ranks(distributed: bool, work: impl FnOnce(&dyn Ranks) -> Result<()>) -> Result<()> {
    match distributed {
        false => work(&Alone),
        #[cfg(feature = "mpi")]
        true => super::mpi::join(work),
        #[cfg(not(feature = "mpi"))]
        true => Err(tfc::Error::new(
            tfc::ErrorKind::Unsupported,
            "this build has no --distributed; build tfc with `--features mpi`, or use --slices",
        )),
    }
}

struct Alone;

impl Ranks for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn count(&self) -> usize {
        1
    }

    fn broadcast(&self, _: &mut [u8]) {}

    fn gather(&self, terms: Tensor, take: &mut Take) -> Result<()> {
        take(0, terms)
    }
}
