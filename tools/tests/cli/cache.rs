//! The cache on disk. A hit shows in that no file is replaced.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;

use crate::Sandbox;

const RUN: &str = "run ring.json --random";

/// The files of the cache, with their inodes.
fn entries(sandbox: &Sandbox) -> BTreeMap<PathBuf, u64> {
    let files = fs::read_dir(sandbox.path("cache")).into_iter().flatten().map(Result::unwrap);
    files.map(|file| (file.path(), file.metadata().unwrap().ino())).collect()
}

/// A chain of matrices too long to be ordered without a search.
fn write_chain(sandbox: &Sandbox) {
    let inputs: Vec<_> = (0..20).map(|i| [i, i + 1]).collect();
    let sizes: BTreeMap<_, _> = (0..=20).map(|i| (i.to_string(), 2 + i * 7 % 11)).collect();
    let json = format!(r#"{{"inputs": {inputs:?}, "output": [0, 20], "size_dict": {sizes:?}}}"#);
    sandbox.write("long.json", &json);
}

#[test]
fn code_is_kept_for_each_program_and_options() {
    let sandbox = Sandbox::new();
    let expected = sandbox.ok(&format!("{RUN} --no-cache"));
    assert!(!sandbox.path("cache").exists());
    assert_eq!(sandbox.ok(RUN), expected);
    let first = entries(&sandbox);
    assert!(!first.is_empty());
    assert_eq!(sandbox.ok(&format!("{RUN} --threads 1")), expected);
    assert_eq!(entries(&sandbox), first);
    sandbox.ok(&format!("{RUN} --math strict"));
    assert_eq!(entries(&sandbox).len(), first.len() + 1);
}

#[test]
fn cached_code_names_its_own_source_line() {
    let sandbox = Sandbox::new();
    let program =
        "func @main(%x: f32[]) {\n %no = lt %x, %x\n check %no else \"no\"\n return %x\n}";
    for (blank, place) in [("", "p.tfc:3"), ("\n", "p.tfc:4")] {
        sandbox.write("p.tfc", &format!("{blank}{program}"));
        sandbox.fails("run p.tfc --random", 1, &[place]);
    }
}

#[test]
fn an_order_is_searched_for_once() {
    let sandbox = Sandbox::new();
    write_chain(&sandbox);
    let order = "order long.json --budget 50ms --json";
    let (plan, first) = (sandbox.ok(order), entries(&sandbox));
    assert_eq!(first.len(), 1);
    assert_eq!((sandbox.ok(order), entries(&sandbox)), (plan, first));

    let fresh = sandbox.ok("compile long.json --emit loops");
    assert_eq!(entries(&sandbox).len(), 2);
    assert_eq!(sandbox.ok("compile long.json --emit loops"), fresh);
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let sandbox = Sandbox::new();
    write_chain(&sandbox);
    let expected = sandbox.ok("run long.json --random");
    let contents =
        || entries(&sandbox).keys().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
    let whole = contents();
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |bytes| bytes.truncate(40), |bytes| *bytes.last_mut().unwrap() ^= 1];
    for damage in damages {
        for (path, mut bytes) in entries(&sandbox).into_keys().zip(whole.clone()) {
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(sandbox.ok("run long.json --random"), expected);
        assert_eq!(contents(), whole);
    }
}

#[test]
fn processes_share_a_cache() {
    let sandbox = Sandbox::new();
    let expected = sandbox.ok(&format!("{RUN} --no-cache"));
    let start = |_| sandbox.command(RUN).stdout(Stdio::piped()).spawn().unwrap();
    for child in (0..6).map(start).collect::<Vec<_>>() {
        assert_eq!(child.wait_with_output().unwrap().stdout, expected.as_bytes());
    }
    assert_eq!(entries(&sandbox).len(), 1);
}

#[test]
fn a_cache_that_is_unusable_or_open_to_others_is_passed_by() {
    let sandbox = Sandbox::new();
    sandbox.write("cache", "not a folder");
    let expected = sandbox.ok(RUN);

    fs::remove_file(sandbox.path("cache")).unwrap();
    fs::create_dir(sandbox.path("cache")).unwrap();
    fs::set_permissions(sandbox.path("cache"), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(sandbox.ok(RUN), expected);
    assert!(entries(&sandbox).is_empty());
}
