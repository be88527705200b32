//! The data of an object: its constants, its messages, and the table of addresses.

use itertools::Itertools;
use tfc_runtime::Result;
use tfc_runtime::abi::{self, ALIGNMENT, Failure, Functions};

use super::Design;

/// All the addresses that the system's linker fills in. It is the anchor of the functions for C.
#[repr(C)]
pub(super) struct Table {
    /// Only `sin` and `cos` are set, and only if the image calls them.
    pub functions: Functions,
    pub image: *const u8,
    pub read_only: *const u8,
}

/// A failure that every object has. Those of its program have positive statuses.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Overflow = abi::STATUS_OVERFLOW as isize,
    Workspace = -2,
    Argument = -3,
}

impl Fault {
    /// In the order of their statuses.
    pub const ALL: [Self; 3] = [Self::Argument, Self::Workspace, Self::Overflow];

    /// The end of its macro's name, and its message.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Overflow => ("OVERFLOW", "a size that the program computes overflows 64 bits"),
            Self::Workspace => ("WORKSPACE", "the workspace is null, misaligned or too small"),
            Self::Argument => ("ARGUMENT", "a pointer is null, or there is no such result"),
        }
    }
}

/// The messages of the statuses from 1 up.
pub(super) fn messages<'a>(design: &Design<'a>) -> impl Iterator<Item = &'a str> {
    design.module.failures.iter().map(|(Failure::Guard(text) | Failure::Check(text))| &text[..])
}

/// The read-only section. It starts with the offset of a C string for each status, from the least
/// up, and then of one for any other number.
pub(super) struct ReadOnly {
    pub bytes: Vec<u8>,
    /// The number of statuses.
    pub statuses: usize,
    /// Where each of the plan's constants starts.
    pub constants: Vec<usize>,
}

impl ReadOnly {
    pub fn new(design: &Design) -> Result<Self> {
        let faults = Fault::ALL.into_iter().map(|fault| fault.describe().1);
        let known = faults.chain(["success"]).chain(messages(design));
        let texts = known.chain(["no such status"]).collect_vec();
        let mut bytes = vec![0; 8 * texts.len()];
        for (position, text) in texts.iter().enumerate() {
            let start = bytes.len() as u64;
            bytes[8 * position..][..8].copy_from_slice(&start.to_le_bytes());
            bytes.extend(text.replace('\0', "\\0").bytes().chain([0]));
        }

        let mut constants = Vec::new();
        for constant in &design.plan.constants {
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
            constants.push(bytes.len());
            bytes.extend(constant.to_bytes()?);
        }
        Ok(Self { bytes, statuses: texts.len() - 1, constants })
    }
}
