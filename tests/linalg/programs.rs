//! The ops as text, under the optimiser, and in artifacts.

use tfc::{DType, Dim, Executable, Program, Spec, Stage, Value, grad, jit, linalg};

use crate::{assert_near, matrix, random};

/// The family and the payload of each op of the feature in the optimised `function`.
fn ops(function: fn(Value) -> Value) -> Vec<String> {
    let program = jit(function).lower(Spec::new(DType::F64, [5, 5])).unwrap();
    let text = program.emit(Stage::Ir).unwrap();
    let op = |line: &str| {
        let quoted: Vec<_> = line.split('"').skip(1).step_by(2).collect();
        Some(quoted.join(" ").strip_prefix("tfc.linalg.")?.to_owned())
    };
    text.lines().filter_map(op).collect()
}

#[test]
fn unused_vectors_are_not_computed() {
    assert_eq!(ops(|a| linalg::svd(a).1), ["svd.v1"]);
    assert_eq!(ops(|a| linalg::svd(a).0), ["svd.v1 u"]);
    assert_eq!(ops(|a| linalg::svd(a).2), ["svd.v1 vh"]);
    assert_eq!(ops(|a| linalg::eigh(a).0), ["eigh.v1"]);
    assert_eq!(ops(|a| linalg::eigh(a).1), ["eigh.v1 v"]);
    assert_eq!(ops(|a| linalg::qr(a).1), ["qr.v1"]);
}

#[test]
fn a_gradient_factors_once() {
    assert_eq!(ops(|a| grad(|a: Value| linalg::svd(a).1.sum_all())(a)), ["svd.v1 u vh"]);
    let solves = ops(|a| grad(|x: Value| linalg::solve(x, a).sum_all())(a));
    assert_eq!(solves, ["lu.v1 lenient", "solve.v1", "solve.v1 adjoint"]);
}

#[test]
fn text_and_artifacts() {
    let least_squares = jit(|(a, b): (Value, Value)| {
        let (q, r) = linalg::qr(a);
        linalg::triangular_solve(r, q.adjoint().matmul(b), linalg::Triangle::Upper)
    });
    let specs = [2, 1].map(|columns| Spec::new(DType::F64, (Dim::named("m"), columns)));
    let text = least_squares.lower((specs[0].clone(), specs[1].clone())).unwrap().to_string();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("fit.tfcx");
    Program::parse(&text, "fit.tfc").unwrap().compile().unwrap().save(&path).unwrap();

    // SAFETY: the artifact was written just above.
    let loaded = unsafe { Executable::load(&path) }.unwrap();
    let points = [matrix([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]), matrix([[0.0], [3.0], [3.0]])];
    assert_near(&loaded.call(&points).unwrap()[0], &matrix([[0.5], [1.5]]), 1e-14);
    let error =
        loaded.call(&[matrix([[1.0, 0.0]; 3]), random(DType::F64, &[3, 1], 0)]).unwrap_err();
    assert!(error.to_string().contains("is singular: pivot 1"), "{error}");
}

#[test]
fn text_that_misuses_an_op_is_refused() {
    for (op, words) in [
        (r#"svd.v1" %a payload "w""#, "there is no flag `w`"),
        (r#"det.v1" %a, %a"#, "the number of operands is 2, not 1"),
        (r#"det.v1" %i"#, "must be of f32, f64, c64 or c128"),
        (r#"solve.v1" %a, %a, %a, %a"#, "the permutation is f64[2, 2], but must be i64[2]"),
        (r#"reflector_product.v1" %a, %i"#, "the list of factors is i64[2], but must be f64[2]"),
    ] {
        let body = format!("%r = extension \"tfc.linalg.{op}\nreturn %r");
        let text = format!("func @main(%a: f64[2, 2], %i: i64[2]) {{\n{body}\n}}");
        let error = Program::parse(&text, "bad.tfc").map(drop).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
