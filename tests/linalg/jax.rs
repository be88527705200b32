//! Modules that JAX printed, against the results that it computed. See
//! `tests/stablehlo/fixtures/generate.py`.

use std::fs;

use tfc::{DType, Program, Value, grad, jit, linalg, npz};

use crate::{assert_near, random, tensor};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stablehlo/fixtures");

fn import(name: &str) -> Program {
    let source = fs::read_to_string(format!("{FOLDER}/{name}.mlir")).unwrap();
    Program::from_stablehlo(&source, name).unwrap()
}

/// Imports a module, and repeats the first `calls` calls of it.
fn replay(name: &str, calls: usize) {
    let executable = import(name).compile().unwrap();
    for call in 0..calls {
        let entries = npz::read(format!("{FOLDER}/{name}.{call}.npz")).unwrap();
        let tensors: Vec<_> = entries.into_iter().map(|(_, tensor)| tensor).collect();
        let (inputs, expected) = tensors.split_at(executable.signature().inputs().len());
        let results = executable.call(inputs).unwrap();
        assert_eq!(results.len(), expected.len());
        results.iter().zip(expected).for_each(|(x, y)| assert_near(x, y, 1e-4));
    }
}

#[test]
fn lapack_calls() {
    replay("lapack", 1);
}

#[test]
fn failures_become_nans_as_in_jax() {
    replay("lapack_failures", 2);
}

#[test]
fn symbolic_sizes() {
    replay("lapack_sizes", 2);
}

#[test]
fn the_ops_of_stablehlo_itself() {
    replay("triangles", 1);
}

#[test]
fn imported_ops_have_derivatives() {
    let program = import("lapack_sizes");
    let both = jit(move |a: Value| {
        let imported = |a: Value| {
            let results = program.inline([a]);
            results[0].sum_all() + results[1].triu(0).sum_all()
        };
        let traced = |a: Value| linalg::svd(a).1.sum_all() + linalg::lu(a).2.sum_all();
        (grad(imported)(a), grad(traced)(a))
    });
    let (imported, traced) = both.call(random(DType::F32, &[2, 4, 3], 1)).unwrap();
    assert_near(&imported, &traced, 1e-4);
}

#[test]
fn halves_and_upper_factors() {
    let source = "func.func @main(%a: tensor<2x2xf16>) -> tensor<2x2xf16> {
        %u = stablehlo.cholesky %a : tensor<2x2xf16>
        return %u : tensor<2x2xf16>
    }";
    let halves = |x: [f64; 4]| tensor(DType::F16, &[2, 2], |i| x[2 * i[0] + i[1]].into());
    let executable = Program::from_stablehlo(source, "upper.mlir").unwrap().compile().unwrap();
    let factor = executable.call(&[halves([4.0, 2.0, f64::NAN, 10.0])]).unwrap();
    assert_near(&factor[0], &halves([2.0, 1.0, 0.0, 3.0]), 0.0);
}
