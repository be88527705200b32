//! Modules that JAX printed, against the results that it computed. See `fixtures/generate.py`.

use std::fs;
use std::path::{Path, PathBuf};

use tfc_ir::{Function, Op, interp};
use tfc_runtime::{ErrorKind, npz};

use crate::judge::Tolerance;
use crate::{check_call, imported, tensors};

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stablehlo/fixtures").join(file)
}

pub fn source(name: &str) -> String {
    fs::read_to_string(path(&format!("{name}.mlir"))).unwrap()
}

/// Imports a module, and repeats the first `calls` calls of it.
#[track_caller]
fn replay(name: &str, calls: usize, tolerance: Tolerance) -> Function {
    let function = imported(&source(name));
    for call in 0..calls {
        let entries = npz::read(path(&format!("{name}.{call}.npz"))).unwrap();
        let tensors: Vec<_> = entries.into_iter().map(|(_, tensor)| tensor).collect();
        let (inputs, results) = tensors.split_at(function.params().len());
        check_call(&function, inputs, results, tolerance);
    }
    function
}

fn count(function: &Function, name: &str) -> usize {
    function.insts().filter(|(_, inst)| inst.op.name() == name).count()
}

#[test]
fn both_forms_give_one_function() {
    let pretty = replay("forms", 1, Tolerance::Value);
    let generic = imported(&source("forms_generic"));
    let ops =
        |f: &Function| f.insts().map(|(_, i)| (i.op.clone(), i.args.clone())).collect::<Vec<_>>();
    assert_eq!(ops(&pretty), ops(&generic));
    assert!(pretty.to_string().starts_with("func @main(%table: f32[4, 3], %rows: i32[2])"));
}

#[test]
fn gathers_and_scatters() {
    replay("indexing", 1, Tolerance::Bits);
}

#[test]
fn a_scan_does_not_carry_its_sequence() {
    let function = replay("control", 1, Tolerance::Bits);
    let carried = function.insts().filter(|(_, inst)| matches!(inst.op, Op::While { .. }));
    // The counter, the total and the stack of outputs.
    assert_eq!(carried.map(|(_, inst)| inst.results.len()).collect::<Vec<_>>(), [3]);
}

#[test]
fn running_reductions_are_cumulative_ops() {
    assert_eq!(count(&replay("running", 1, Tolerance::ROUNDING), "cumulative"), 3);
}

#[test]
fn random_numbers() {
    replay("random", 1, Tolerance::ROUNDING);
}

#[test]
fn exported_sizes_keep_their_names_and_equalities() {
    let function = replay("batch", 2, Tolerance::Value);
    let signature = "func @main(%arg0: f32[n, 3], %arg1: f32[3, k], %arg2: f32[n, k])";
    assert!(function.to_string().starts_with(signature), "{function}");
    let guards = function.guards().iter().map(|guard| guard.relation.to_string());
    assert_eq!(guards.collect::<Vec<_>>(), ["1 <= n", "1 <= k"]);
}

#[test]
fn exported_sizes_may_be_derived() {
    let function = replay("odd", 2, Tolerance::Bits);
    assert_eq!(function.ty(function.results()[2]).to_string(), "f32[2 * arg0_0 + 1]");
    let error = interp::run(&function, &tensors("f32[4] 0")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Guard);
    assert!(
        error.to_string().contains("remainder 1 when computing the value of 'half'"),
        "{error}"
    );
}
