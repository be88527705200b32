//! Tests of the StableHLO importer. Every call is made by the interpreter and by native code.

mod derivatives;
mod errors;
mod jax;
#[expect(unused_imports, dead_code, reason = "the other tests use more of it")]
#[path = "../judge/mod.rs"]
mod judge;
mod ops;
mod structure;

use std::iter;

use tfc_frontend::stablehlo::import;
use tfc_ir::{Diagnostic, Function, Target, interp, text};
use tfc_runtime::Tensor;

use crate::judge::Tolerance;

fn try_import(source: &str) -> Result<Function, Diagnostic> {
    import(source, "test.mlir")
}

/// The function in `source`, which must be valid IR that reads back from its own text.
#[track_caller]
fn imported(source: &str) -> Function {
    let function = try_import(source).unwrap_or_else(|error| panic!("{}", error.quoting(source)));
    judge::round_trip(&function).unwrap();
    function
}

/// A module in which `@main` has these arguments and, from line 2, these ops. It returns `%r`.
fn main_of(arguments: &str, ops: &str) -> String {
    format!("func.func @main({arguments}) {{\n{ops}\nreturn %r : tensor<f32>\n}}")
}

#[track_caller]
fn check_call(function: &Function, inputs: &[Tensor], expected: &[Tensor], tolerance: Tolerance) {
    let compare = |results: tfc_runtime::Result<Vec<Tensor>>| {
        let results = results.map_err(|error| error.to_string())?;
        judge::compare(&results, expected, iter::repeat(tolerance))
    };
    let native = |code: &_| compare(judge::run_native(code, inputs));
    compare(interp::run(function, inputs))
        .and_then(|()| judge::on_each_backend(function, &Target::GENERIC.into(), native))
        .unwrap_or_else(|failure| panic!("{failure}\n{function}"));
}

/// Tensors written as the constants of `.tfc` text are.
fn tensors(text: &str) -> Vec<Tensor> {
    text::parse_tensors(text).unwrap()
}

/// Checks that `source` turns `inputs` into exactly `expected`.
#[track_caller]
fn check(source: &str, inputs: &str, expected: &str) {
    check_call(&imported(source), &tensors(inputs), &tensors(expected), Tolerance::Bits);
}
