//! Where results go. A destination is checked before any work is done, and a file is replaced
//! whole or not at all.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tfc::{Error, ErrorKind, Result, Tensor, file, npy, npz};

/// A place that can take a program's results.
pub enum Destination<'a> {
    Stdout,
    Npy(&'a Path),
    Npz(&'a Path),
}

impl<'a> Destination<'a> {
    /// What `-o` asks for, if that can hold this many results.
    pub fn new(path: Option<&'a Path>, results: usize) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::Stdout) };
        let writable = |destination| file::check_writable(path).map(|()| destination);
        let why = match extension(path).as_str() {
            "npz" => return writable(Self::Npz(path)),
            "npy" if results == 1 => return writable(Self::Npy(path)),
            "npy" => format!("a .npy file holds one tensor, but there are {results}; use .npz"),
            "safetensors" => "this build cannot write safetensors; use .npy or .npz".to_owned(),
            _ => "results go to a .npy or .npz file".to_owned(),
        };
        Err(Error::new(ErrorKind::Unsupported, why).context(path.display()))
    }

    pub fn write(&self, results: &[Tensor]) -> Result<()> {
        match self {
            Self::Stdout => results.iter().try_for_each(print),
            Self::Npy(path) => npy::write(path, &results[0]),
            Self::Npz(path) => {
                npz::write(path, results.iter().enumerate().map(|(i, t)| (format!("arr_{i}"), t)))
            }
        }
    }
}

/// Prints `text`, ending in one newline. A reader that has gone, as `head` does, is no error.
pub fn print(text: impl Display) -> Result<()> {
    crate::progress::clear();
    let mut stdout = BufWriter::new(io::stdout().lock());
    match writeln!(stdout, "{}", text.to_string().trim_end()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line on stderr, in one piece, since other ranks may share that. If it is closed, there is
/// nowhere to say so.
pub fn tell(line: impl Display) {
    crate::progress::clear();
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Refuses an `output` that would replace `kept`, which a message calls `what`.
pub fn check_apart(output: &Path, kept: &Path, what: &str) -> Result<()> {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    if resolved(output).is_some_and(|output| Some(output) == resolved(kept)) {
        let why = format!("-o would replace {what}");
        return Err(Error::new(ErrorKind::Unsupported, why).context(output.display()));
    }
    Ok(())
}

/// The extension of `path` in lower case, which is empty if it has none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}
