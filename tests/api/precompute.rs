//! Contractions of captured tensors and constants, which are done once and not in each call.

use tfc::{
    Binding, Einsum, Executable, Math, Options, Program, Spec, Stage, Tensor, Value, einsum, jit,
};

const N: usize = 80;

/// Small whole numbers, so that every grouping is exact.
fn matrix(rows: usize, columns: usize, seed: usize) -> Tensor {
    let element = |at: &[usize]| ((at[0] * 3 + at[1] * at[1] + seed) % 5) as f64 - 2.0;
    Tensor::from_fn([rows, columns], element).unwrap()
}

fn product(factors: [&Tensor; 3]) -> Tensor {
    jit(|operands: [Value; 3]| einsum("ij,jk,kl->il", operands)).call(factors).unwrap()
}

/// `(x a) b`, for a captured `a` and `b`.
fn layers(x: &Tensor, a: &Binding, b: &Binding) -> Program {
    let (a, b) = (a.clone(), b.clone());
    jit(move |x: Value| x.matmul(&a).matmul(&b)).lower(Spec::of(x)).unwrap()
}

fn einsums_in_a_call(program: &Program) -> usize {
    program.emit(Stage::Ir).unwrap().matches("einsum \"").count()
}

#[test]
fn bound_operands_are_contracted_again_when_one_is_replaced() {
    let [x, a, b, other] = [0, 1, 2, 3].map(|seed| matrix(N, N, seed));
    let [first, second] = [&a, &b].map(|tensor| Binding::new("w", tensor.clone()).unwrap());
    let program = layers(&x, &first, &second);
    assert_eq!(einsums_in_a_call(&program), 1);

    let executable = program.compile().unwrap();
    assert_eq!(executable.call(&[&x]).unwrap(), [product([&x, &a, &b])]);
    second.replace(other.clone()).unwrap();
    assert_eq!(executable.call(&[&x]).unwrap(), [product([&x, &a, &other])]);
    first.replace(b.clone()).unwrap();
    assert_eq!(executable.clone().call(&[&x]).unwrap(), [product([&x, &b, &other])]);
}

#[test]
fn an_artifact_holds_the_result_and_not_the_operands() {
    let [x, a, b] = [0, 1, 2].map(|seed| matrix(N, N, seed));
    let [first, second] = [&a, &b].map(|tensor| Binding::new("w", tensor.clone()).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layers.tfcx");
    layers(&x, &first, &second).compile().unwrap().save(&path).unwrap();
    assert!(std::fs::read(&path).unwrap().len() < 2 * N * N * size_of::<f64>());

    // SAFETY: tfc has just written the file.
    let loaded = unsafe { Executable::load(&path) }.unwrap();
    assert_eq!(loaded.call(&[&x]).unwrap(), [product([&x, &a, &b])]);
}

#[test]
fn a_product_that_would_slow_the_call_is_not_formed() {
    let [down, up] = [matrix(N, 2, 1), matrix(2, N, 2)].map(|w| Binding::new("w", w).unwrap());
    assert_eq!(einsums_in_a_call(&layers(&matrix(N, N, 0), &down, &up)), 2);
}

#[test]
fn a_result_far_larger_than_its_operands_is_not_kept() {
    let v = Binding::new("v", matrix(1000, 2, 0)).unwrap();
    let function = jit(move |x: Value| einsum("ir,jr->ij", [&v, &v]).tanh() * x);
    assert_eq!(einsums_in_a_call(&function.lower(Spec::of(&Tensor::scalar(1.0))).unwrap()), 1);
}

#[test]
fn strict_math_precomputes_only_what_is_written() {
    let x = matrix(N, N, 0);
    let w = Binding::new("w", matrix(N, N, 1)).unwrap();
    let strict =
        |program: Program| program.with_options(Options::new().math(Math::Strict)).unwrap();
    assert_eq!(einsums_in_a_call(&strict(layers(&x, &w, &w))), 2);
    let squared = jit(move |x: Value| x.matmul(Value::from(&w).matmul(&w)));
    assert_eq!(einsums_in_a_call(&strict(squared.lower(Spec::of(&x)).unwrap())), 1);
}

#[test]
fn a_large_einsum_leaves_little_for_the_call() {
    const GATES: usize = 40;
    let swap = Tensor::from_fn([2, 2], |at| f64::from(at[0] != at[1])).unwrap();
    let gates = [(); GATES].map(|()| Binding::new("gate", swap.clone()).unwrap());
    let chain = jit(move |x: Value| {
        let labels = (0..=GATES).map(|link| [link, link + 1]);
        Einsum::from_labels(labels, [0, GATES + 1])
            .apply([x].into_iter().chain(gates.iter().map(Value::from)))
    });
    let x = matrix(1000, 2, 0);
    assert_eq!(einsums_in_a_call(&chain.lower(Spec::of(&x)).unwrap()), 1);
    assert_eq!(chain.call(&x).unwrap(), x);
}
