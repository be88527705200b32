//! Resume files, which hold how far a run has come. Numbers are little-endian.
//!
//! | bytes | hold |
//! |---|---|
//! | 8 | `TFCRESUM` |
//! | 4 | the format's version, 1 |
//! | 32, 32 | the hashes of the plan and of the inputs |
//! | 8, 8 | the first slice of the run, and the one after its last |
//! | 8 | the first slice that is not in the total |
//! | the rest | the total, row-major; the plan gives its type |
//! | 32 | the SHA-256 of all that comes before |

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;

use sha2::{Digest, Sha256};
use tfc::storage::View;
use tfc::{DType, Error, ErrorKind, Result, Tensor, file};

use super::identity::{Identity, pieces, take};

const MAGIC: [u8; 8] = *b"TFCRESUM";
const VERSION: u32 = 1;

/// All that comes before the total.
const HEADER_BYTES: u64 = 100;

const FOREIGN: &str = "it is not a resume file";

/// A run works at least this many times as long as it saves.
const WORK_PER_SAVE: u32 = 20;

/// How far a run has come.
pub struct State {
    /// The first slice that is not in the total.
    pub next: usize,
    pub total: Tensor,
}

/// The resume file of a run that is under way.
pub struct ResumeFile<'a> {
    path: &'a Path,
    identity: &'a Identity,
    /// The earliest time for the next save.
    due: Instant,
}

impl<'a> ResumeFile<'a> {
    /// Gives the state that the file holds in place of the `first` of the run. If there is no file,
    /// this makes one, so that a path that cannot be written is refused before any work is done.
    pub fn open(path: &'a Path, identity: &'a Identity, first: State) -> Result<(Self, State)> {
        let file = Self { path, identity, due: Instant::now() };
        let saved = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return file.save(&first).map(|()| (file, first));
            }
            Ok(metadata) if !metadata.is_file() => Err(refuse(FOREIGN)),
            metadata => metadata
                .and_then(|metadata| Ok((File::open(path)?, metadata.len())))
                .map_err(unreadable)
                .and_then(|(opened, length)| read(opened, length, identity, first.total)),
        };
        let context = format!("cannot resume from {}", path.display());
        Ok((file, saved.map_err(|error| error.context(context))?))
    }

    /// Saves `state` if it is the last, or if enough work has been done to repay that.
    pub fn save_if_due(&mut self, state: &State) -> Result<()> {
        let began = Instant::now();
        if state.next == self.identity.slices.end || began >= self.due {
            self.save(state)?;
            self.due = Instant::now() + began.elapsed() * WORK_PER_SAVE;
        }
        Ok(())
    }

    fn save(&self, state: &State) -> Result<()> {
        file::write_atomically(self.path, |out| {
            write(out, self.identity, state)?;
            // Otherwise a machine that goes down could leave the name on an empty file.
            out.flush()?;
            out.get_ref().sync_data()
        })
    }
}

fn write(out: &mut impl Write, identity: &Identity, state: &State) -> io::Result<()> {
    let header =
        [&MAGIC[..], &VERSION.to_le_bytes(), &identity.to_bytes(), &state.next.to_le_bytes()]
            .concat();
    let mut checksum = Sha256::new();
    for piece in [Ok(header)].into_iter().chain(pieces(&state.total).map_err(io::Error::other)?) {
        let piece = piece.map_err(io::Error::other)?;
        checksum.update(&piece);
        out.write_all(&piece)?;
    }
    out.write_all(&checksum.finalize())
}

/// The state in a `file` of this `length`, if that is whole and is of the run with this `identity`.
/// Its total is read into the memory of `zero`, the run's first.
fn read(mut file: impl Read, length: u64, identity: &Identity, zero: Tensor) -> Result<State> {
    let damaged = || refuse("it is damaged; remove it to start afresh");
    let mut header = Vec::new();
    file.by_ref().take(HEADER_BYTES).read_to_end(&mut header).map_err(unreadable)?;
    let rest = &mut &header[..];
    if take(rest) != Some(MAGIC) {
        return Err(refuse(FOREIGN));
    }
    let version = u32::from_le_bytes(take(rest).ok_or_else(damaged)?);
    if version != VERSION {
        return Err(refuse(&format!(
            "its format is version {version}, but this tfc reads {VERSION}"
        )));
    }
    let (saved, next) = Identity::take(rest).zip(take(rest)).ok_or_else(damaged)?;
    let mismatch = identity.difference(&saved).map(|what| {
        refuse(&format!("it is of a run with {what}; name another file, or remove it"))
    });

    let (view, size) = (View::new(zero.dtype(), zero.shape()), zero.len() * zero.dtype().size());
    let mut checksum = [0; 32];
    if length != HEADER_BYTES + (size + checksum.len()) as u64 {
        return Err(mismatch.unwrap_or_else(damaged));
    }
    let mut total = zero.view(&View::new(DType::U8, [size]))?;
    drop(zero);
    let bytes = total.as_mut_slice::<u8>().expect("nothing else views a new total");
    file.read_exact(bytes).and_then(|()| file.read_exact(&mut checksum)).map_err(unreadable)?;
    if Sha256::new_with_prefix(&header).chain_update(bytes).finalize()[..] != checksum {
        return Err(damaged());
    }
    let next = usize::from_le_bytes(next);
    match mismatch {
        Some(mismatch) => Err(mismatch),
        None if !(identity.slices.start..=identity.slices.end).contains(&next) => Err(damaged()),
        None => Ok(State { next, total: total.view(&view)? }),
    }
}

fn refuse(why: &str) -> Error {
    Error::new(ErrorKind::Format, why)
}

fn unreadable(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &[u8] = include_bytes!("../../tests/fixtures/version1.resume");

    fn identity() -> Identity {
        Identity { plan: [1; 32], inputs: [2; 32], slices: 16..32 }
    }

    fn total() -> Tensor {
        Tensor::from_vec(vec![1.5, -0.0, f64::NEG_INFINITY, 4.0], [2, 2]).unwrap()
    }

    fn read_from(bytes: &[u8]) -> Result<State> {
        read(bytes, bytes.len() as u64, &identity(), Tensor::zeros(DType::F64, [2, 2])?)
    }

    #[test]
    fn version_1_is_read_and_written() {
        let state = read_from(VERSION_1).unwrap();
        assert!(state.next == 21 && state.total.identical(&total()));
        let mut written = Vec::new();
        write(&mut written, &identity(), &state).unwrap();
        assert_eq!(written, VERSION_1);
    }

    #[test]
    fn any_cut_or_changed_byte_is_refused() {
        for position in 0..VERSION_1.len() {
            let mut changed = VERSION_1.to_vec();
            changed[position] ^= 0x10;
            for bytes in [&changed, &VERSION_1[..position]] {
                let error = read_from(bytes).err();
                assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Format), "{position}");
            }
        }
    }
}
