//! Runs a function on both backends, with tensors written as `.tfc` constants are.

use tfc::{Backend, Element, ErrorKind, Options, Result, Tensor, Value, jit};

pub const BACKENDS: [Backend; 2] = [Backend::Interpreter, Backend::Auto];

pub fn tensors(text: &str) -> Vec<Tensor> {
    tfc_ir::text::parse_tensors(text).unwrap()
}

fn results<const N: usize>(
    function: fn([Value; N]) -> Vec<Value>,
    inputs: &str,
) -> [Result<Vec<Tensor>>; 2] {
    let inputs: [Tensor; N] = tensors(inputs).try_into().unwrap();
    BACKENDS
        .map(|backend| jit(function).with_options(Options::new().backend(backend)).call(&inputs))
}

#[track_caller]
pub fn check<const N: usize>(function: fn([Value; N]) -> Vec<Value>, inputs: &str, expected: &str) {
    for result in results(function, inputs) {
        assert_eq!(result.unwrap(), tensors(expected));
    }
}

/// [`check`] for real floats, to within `tolerance` times the expected value.
#[track_caller]
pub fn check_close<const N: usize>(
    function: fn([Value; N]) -> Vec<Value>,
    inputs: &str,
    expected: &str,
    tolerance: f64,
) {
    let numbers = |tensors: &[Tensor]| -> Vec<f64> {
        tensors.iter().flat_map(Tensor::scalars).map(f64::from_scalar).collect()
    };
    for result in results(function, inputs) {
        let (found, expected) = (numbers(&result.unwrap()), numbers(&tensors(expected)));
        let close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs();
        let agree = found.len() == expected.len() && found.iter().zip(&expected).all(close);
        assert!(agree, "{found:?}, not {expected:?}");
    }
}

/// The error has this `kind`, says `why`, and points into the calling file.
#[track_caller]
pub fn check_fails<const N: usize>(
    function: fn([Value; N]) -> Vec<Value>,
    inputs: &str,
    kind: ErrorKind,
    why: &str,
) {
    let file = std::panic::Location::caller().file();
    for result in results(function, inputs) {
        let error = result.unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == kind && message.contains(why) && message.contains(file),
            "{error:?}"
        );
    }
}
