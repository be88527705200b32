//! The `tfc` library as a user meets it. Expected values are NumPy's, and each case of an op runs
//! both as native code and in the interpreter.

mod cache;
mod einsum;
mod errors;
mod ops;
mod programs;
mod shapes;
mod trees;

use tfc::{Backend, Error, Options, Tensor, Value, jit};

const BACKENDS: [Backend; 2] = [Backend::Interpreter, Backend::Auto];

/// Tensors written as `.tfc` constants are: `f32[2] [1, 2], bool[] true`.
fn tensors(text: &str) -> Vec<Tensor> {
    tfc_ir::text::parse_tensors(text).unwrap()
}

fn tensor(text: &str) -> Tensor {
    tensors(text).remove(0)
}

/// The result of `function` on each backend.
fn results<const N: usize>(
    function: fn([Value; N]) -> Value,
    inputs: &[Tensor],
) -> [Result<Tensor, Error>; 2] {
    let inputs: &[Tensor; N] = inputs.try_into().unwrap();
    BACKENDS.map(|backend| jit(function).with_options(Options::new().backend(backend)).call(inputs))
}

#[track_caller]
fn check<const N: usize>(function: fn([Value; N]) -> Value, inputs: &str, expected: &str) {
    check_tensors(function, &tensors(inputs), expected);
}

#[track_caller]
fn check_tensors<const N: usize>(
    function: fn([Value; N]) -> Value,
    inputs: &[Tensor],
    expected: &str,
) {
    for (result, backend) in results(function, inputs).into_iter().zip(BACKENDS) {
        assert_eq!(result.unwrap(), tensor(expected), "on {backend:?}");
    }
}

#[track_caller]
fn check_refused<const N: usize>(function: fn([Value; N]) -> Value, inputs: &str, why: &str) {
    for result in results(function, &tensors(inputs)) {
        assert_says(result, why);
    }
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: Result<T, Error>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "`{expected}` is not in `{message}`");
}

fn ones<T: tfc::Element + From<u8>>(shape: impl AsRef<[usize]>) -> Tensor {
    Tensor::from_fn(shape, |_| T::from(1)).unwrap()
}
