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

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Instant;

use sha2::{Digest, Sha256};
use tfc::{Error, ErrorKind, Result, Tensor, file};

use super::identity::{Identity, pieces, take};

const MAGIC: [u8; 8] = *b"TFCRESUM";
const VERSION: u32 = 1;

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
    identity: Identity,
    /// The earliest time for the next save.
    due: Instant,
}

impl<'a> ResumeFile<'a> {
    /// Replaces the first `state` of a run by what the file holds. If there is no file, this makes
    /// one, so that a path that cannot be written is refused before any work is done.
    pub fn open(path: &'a Path, identity: Identity, state: &mut State) -> Result<Self> {
        let mut file = Self { path, identity, due: Instant::now() };
        let saved = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return file.save(state).map(|()| file);
            }
            opened => {
                opened.map_err(unreadable).and_then(|f| read(f, &file.identity, &state.total))
            }
        };
        let context = format!("cannot resume from {}", path.display());
        *state = saved.map_err(|error| error.context(context))?;
        Ok(file)
    }

    /// Saves `state` if it is the last, or if enough work has been done to repay that.
    pub fn save_if_due(&mut self, state: &State) -> Result<()> {
        match state.next == self.identity.slices.end || Instant::now() >= self.due {
            true => self.save(state),
            false => Ok(()),
        }
    }

    fn save(&mut self, state: &State) -> Result<()> {
        let began = Instant::now();
        file::write_atomically(self.path, |out| {
            write(out, &self.identity, state)?;
            // Otherwise a machine that goes down could leave the name on an empty file.
            out.flush()?;
            out.get_ref().sync_data()
        })?;
        self.due = Instant::now() + began.elapsed() * WORK_PER_SAVE;
        Ok(())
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

/// The state in `file`, if that is whole and is of the run with this `identity`, whose totals have
/// the type of `zero`.
fn read(mut file: impl Read, identity: &Identity, zero: &Tensor) -> Result<State> {
    let refuse = |why: &str| Error::new(ErrorKind::Format, why);
    let damaged = || refuse("it is damaged; remove it to start afresh");

    // Some other file may be huge.
    let mut bytes = Vec::new();
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes != MAGIC {
        return Err(refuse("it is not a resume file"));
    }
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    let rest = &mut &bytes[MAGIC.len()..];
    let version = u32::from_le_bytes(take(rest).ok_or_else(damaged)?);
    if version != VERSION {
        return Err(refuse(&format!(
            "its format is version {version}, but this tfc reads {VERSION}"
        )));
    }
    let (content, checksum) = rest.split_last_chunk::<32>().ok_or_else(damaged)?;
    if Sha256::digest(&bytes[..bytes.len() - checksum.len()])[..] != checksum[..] {
        return Err(damaged());
    }

    *rest = content;
    if let Some(what) = identity.difference(&Identity::take(rest).ok_or_else(damaged)?) {
        return Err(refuse(&format!(
            "it is of a run with {what}; name another file, or remove it"
        )));
    }
    let next = take(rest).map(usize::from_le_bytes);
    let next = next.filter(|next| (identity.slices.start..=identity.slices.end).contains(next));
    let total = Tensor::from_bytes(zero.dtype(), zero.shape(), rest)?;
    Ok(State { next: next.ok_or_else(damaged)?, total })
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

    #[test]
    fn version_1_is_read_and_written() {
        let state = read(VERSION_1, &identity(), &total()).unwrap();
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
                let error = read(bytes, &identity(), &total()).err();
                assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::Format), "{position}");
            }
        }
    }
}
