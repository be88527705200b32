//! Hashes what makes this compiler, so that the cache on disk never serves the code of another.
//!
//! In a checkout that is the source of every crate. A published package lacks the other crates'
//! folders, but pins their versions.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SOURCES: [&str; 7] =
    ["src", "runtime/src", "ir/src", "frontend/src", "passes/src", "codegen/src", "linalg/src"];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env::var("CARGO_CFG_FEATURE").ok().hash(&mut hasher);
    env::var("TARGET").ok().hash(&mut hasher);
    for folder in SOURCES.into_iter().filter(|folder| Path::new(folder).is_dir()) {
        println!("cargo::rerun-if-changed={folder}");
        hash_folder(folder.as_ref(), &mut hasher)?;
    }
    if let Ok(versions) = fs::read("Cargo.lock") {
        println!("cargo::rerun-if-changed=Cargo.lock");
        versions.hash(&mut hasher);
    }
    println!("cargo::rustc-env=TFC_BUILD_HASH={:016x}", hasher.finish());
    Ok(())
}

fn hash_folder(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<PathBuf>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| match path.is_dir() {
        true => hash_folder(path, hasher),
        false => fs::read(path).map(|bytes| bytes.hash(hasher)),
    })
}
