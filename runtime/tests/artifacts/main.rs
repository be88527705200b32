//! Artifacts, read and run by the runtime alone.
//!
//! There is a fixture for each format version. Once a release has written that version, its fixture
//! is never made again: it stands for the files that users have. It came from
//!
//! ```sh
//! tfc compile format1.tfc --target x86_64-linux --backend cranelift -o format1.tfcx
//! ```

mod files;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod running;

use std::fmt::Debug;

use serde_json::Value;
use tfc_runtime::{ErrorKind, Result};

const FORMAT_1: &[u8] = include_bytes!("format1.tfcx");

/// The fixture with `edit` made to its header, and with the right lengths and checksum.
fn edited(edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let header_end = 28 + usize::from_le_bytes(*FORMAT_1[20..].first_chunk().unwrap());
    let mut header = serde_json::from_slice(&FORMAT_1[28..header_end]).unwrap();
    edit(&mut header);
    let header = header.to_string();
    let mut file = [&FORMAT_1[..20], &header.len().to_le_bytes(), header.as_bytes()].concat();
    file.resize(file.len().next_multiple_of(64), 0);
    file.extend(&FORMAT_1[header_end.next_multiple_of(64)..FORMAT_1.len() - 4]);
    let length = file.len() + 4;
    file[12..20].copy_from_slice(&length.to_le_bytes());
    file.extend(crc32fast::hash(&file).to_le_bytes());
    file
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, fragment: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(fragment), "`{error}` lacks `{fragment}`");
    assert_eq!(error.kind(), kind, "{error}");
}
