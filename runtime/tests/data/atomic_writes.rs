//! What writing a file does to whatever had its name before.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tempfile::tempdir;
use tfc_runtime::file::write_atomically;
use tfc_runtime::{ErrorKind, Result};

use crate::assert_refused;

fn write_new(path: &Path) -> Result<()> {
    write_atomically(path, |output| output.write_all(b"new"))
}

#[test]
fn a_failed_write_leaves_no_trace() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("out");
    fs::write(&path, "old").unwrap();
    let result = write_atomically(&path, |output| {
        output.write_all(&[0; 100_000])?;
        Err(io::Error::other("interrupted"))
    });
    assert_refused(result, ErrorKind::Io, "out: interrupted");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[test]
fn a_directory_or_a_missing_parent_is_an_error() {
    let directory = tempdir().unwrap();
    assert_refused(write_new(directory.path()), ErrorKind::Io, "cannot write");
    assert_refused(write_new(&directory.path().join("absent/out")), ErrorKind::Io, "absent/out");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;

    use tfc_runtime::{DType, npy};

    use super::*;

    #[test]
    fn permissions_are_those_of_a_plain_write() {
        let directory = tempdir().unwrap();
        let (plain, path) = (directory.path().join("plain"), directory.path().join("out"));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        write_new(&path).unwrap();
        assert_eq!(mode(&path), mode(&plain));

        fs::set_permissions(&path, fs::Permissions::from_mode(0o660)).unwrap();
        write_new(&path).unwrap();
        assert_eq!(mode(&path), 0o660);
    }

    #[test]
    fn a_link_is_followed_whether_or_not_its_target_exists() {
        let directory = tempdir().unwrap();
        let (link, target) = (directory.path().join("link"), directory.path().join("target"));
        symlink("target", &link).unwrap();
        for _ in 0..2 {
            write_new(&link).unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read(&target).unwrap(), b"new");
            fs::write(&target, "old").unwrap();
        }
    }

    #[test]
    fn a_pipe_carries_a_tensor_and_stays_a_pipe() {
        let directory = tempdir().unwrap();
        let pipe = directory.path().join("pipe");
        assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let tensor = crate::iota(DType::F64, &[100, 100]);
        std::thread::scope(|scope| {
            scope.spawn(|| npy::write(&pipe, &tensor).unwrap());
            assert_eq!(npy::read(&pipe).unwrap(), tensor);
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
    }
}
