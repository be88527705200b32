//! What two runs must have in common for one to use the work of the other.

use std::ops::Range;

use sha2::{Digest, Sha256};
use tfc::{Error, ErrorKind, Result, Sliced, Spec, Tensor};

use super::Ranks;

/// How many elements of a tensor are copied out at a time.
const PIECE_ELEMENTS: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub plan: [u8; 32],
    pub inputs: [u8; 32],
    pub slices: Range<usize>,
}

impl Identity {
    pub fn new(sliced: &Sliced, inputs: &[Tensor], slices: Range<usize>) -> Result<Self> {
        let mut hash = Sha256::new();
        for input in inputs {
            hash.update(Spec::new(input.dtype(), input.shape()).to_string());
            pieces(input)?.try_for_each(|piece| piece.map(|bytes| hash.update(bytes)))?;
        }
        Ok(Self { plan: sliced.plan_hash(), inputs: hash.finalize().into(), slices })
    }

    /// The two hashes, and then the ends of the range as little-endian `u64`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let ends = [self.slices.start, self.slices.end].map(usize::to_le_bytes);
        [&self.plan, &self.inputs, ends.as_flattened()].concat()
    }

    /// Takes what [`to_bytes`](Self::to_bytes) gives off the front of `bytes`.
    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (plan, inputs) = (take(bytes)?, take(bytes)?);
        let slices = usize::from_le_bytes(take(bytes)?)..usize::from_le_bytes(take(bytes)?);
        Some(Self { plan, inputs, slices })
    }

    /// The start of each hash, for people to compare.
    pub fn summary(&self) -> String {
        let start = |hash: &[u8]| String::from_iter(hash[..6].iter().map(|b| format!("{b:02x}")));
        format!("plan {} and inputs {}", start(&self.plan), start(&self.inputs))
    }

    /// What `other` has that this has not, as a phrase.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.plan != other.plan {
            Some("another plan (the program, its options, the inputs' strides or the processor differ)".into())
        } else if self.inputs != other.inputs {
            Some("other inputs".into())
        } else {
            let (ours, theirs) = (&self.slices, &other.slices);
            (ours != theirs).then(|| format!("another share (slices {theirs:?}, not {ours:?})"))
        }
    }

    /// Fails on each rank whose identity is not that of the first.
    pub fn agree(&self, ranks: &dyn Ranks) -> Result<()> {
        let mut bytes = self.to_bytes();
        ranks.broadcast(&mut bytes);
        let first = Self::take(&mut &bytes[..]).expect("all identities have one length");
        let refuse = |what| Err(Error::new(ErrorKind::Check, format!("rank 0 has {what}")));
        self.difference(&first).map_or(Ok(()), refuse)
    }
}

/// The bytes of `tensor` in row-major order. One that is laid out so is never copied whole.
pub fn pieces(tensor: &Tensor) -> Result<impl Iterator<Item = Result<Vec<u8>>> + use<>> {
    let flat = tensor.reshape([tensor.len()])?;
    let starts = (0..flat.len()).step_by(PIECE_ELEMENTS);
    Ok(starts
        .map(move |start| flat.slice(0, start..flat.len().min(start + PIECE_ELEMENTS))?.to_bytes()))
}

/// Takes `N` bytes off the front of `bytes`.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
