//! Artifacts that need a kernel, loaded by a process that has only used the runtime.

use std::env;
use std::process::Command;

use tfc_runtime::extension::register_kernel;
use tfc_runtime::{ErrorKind, Executable};

use crate::ops::{Root, Sort};
use crate::{assert_fails, parse, tensors};

/// Set in the second process, to the artifact that the first has saved.
const ARTIFACT: &str = "TFC_TEST_ARTIFACT";

#[test]
fn the_runtime_runs_an_artifact_once_its_kernels_are_registered() {
    match env::var_os(ARTIFACT) {
        Some(path) => load(&std::fs::read(path).unwrap()),
        None => save_and_start_another_process(),
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_object_file_cannot_hold_a_kernel() {
    let source = "func @f(%x: f64[n]) {\n %y = extension \"test.root.v1\" %x\n return %y\n}";
    let why = "f.tfc:2:2: an object file cannot hold the extension op test.root.v1";
    assert_fails(parse(source).unwrap().object_file("f"), ErrorKind::Unsupported, why);
}

fn save_and_start_another_process() {
    let source = r#"func @f(%x: f64[n]) {
        %roots = extension "test.root.v1" %x
        %y = extension "test.sort.v2" %roots payload "values"
        return %y
    }"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f.tfcx");
    parse(source).unwrap().compile().unwrap().save(&path).unwrap();
    let mut this_test = Command::new(env::current_exe().unwrap());
    let output = this_test.arg("artifacts::the_runtime").env(ARTIFACT, &path).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

fn load(bytes: &[u8]) {
    // SAFETY: tfc has just written these bytes.
    let load = || unsafe { Executable::from_bytes(bytes) };
    assert_fails(load(), ErrorKind::Unsupported, "family test.root.v1 is not registered");
    register_kernel::<Root>().unwrap();
    assert_fails(load(), ErrorKind::Unsupported, "family test.sort.v2 is not registered");
    register_kernel::<Sort>().unwrap();

    let executable = load().unwrap();
    assert_eq!(executable.call(&tensors("f64[3] [9, 1, 4]")).unwrap(), tensors("f64[3] [1, 2, 3]"));
    let failed = executable.call(&tensors("f64[1] [-1]"));
    assert_fails(failed, ErrorKind::Check, "f.tfc:2:9: test.root.v1: -1 is negative");
}
