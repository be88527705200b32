//! Extension ops as a user writes them. Each case runs in the interpreter and on every backend.

mod artifacts;
mod kernels;
mod lowering;
mod ops;
mod optimiser;
mod plans;
mod rules;
mod text;

use std::fmt::Debug;

use tfc::{Backend, ErrorKind, Jit, Options, Program, Result, Stage, Tensor, Tree, Value};

fn backends() -> impl Iterator<Item = Options> {
    let llvm = cfg!(feature = "llvm").then_some(Backend::Llvm);
    let backends = [Backend::Interpreter, Backend::Cranelift].into_iter().chain(llvm);
    backends.map(|backend| Options::new().backend(backend))
}

fn on_each_backend<In, Out: Tree<Leaf = Value>>(function: Jit<In, Out>) -> Vec<Jit<In, Out>> {
    backends().map(|options| function.clone().with_options(options)).collect()
}

/// Tensors written as `.tfc` constants are: `f32[2] [1, 2], bool[] true`.
fn tensors(text: &str) -> Vec<Tensor> {
    tfc_ir::text::parse_tensors(text).unwrap()
}

fn tensor(text: &str) -> Tensor {
    tensors(text).remove(0)
}

/// Reads text that may name any of the [`ops`].
fn parse(source: &str) -> Result<Program> {
    ops::register_all()?;
    Program::parse(source, "f.tfc")
}

/// What `program` gives on each backend.
fn results(program: &Program, inputs: &str) -> Vec<Result<Vec<Tensor>>> {
    let call = |options| program.clone().with_options(options)?.compile()?.call(&tensors(inputs));
    backends().map(call).collect()
}

#[track_caller]
fn check(program: &Program, inputs: &str, expected: &str) {
    for result in results(program, inputs) {
        assert_eq!(result.unwrap(), tensors(expected));
    }
}

/// The extension ops that are left in the optimised `program`.
fn uses(program: &Program) -> usize {
    program.emit(Stage::Ir).unwrap().matches("extension \"").count()
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(expected), "`{expected}` is not in `{error}`");
    assert_eq!(error.kind(), kind, "{error}");
}
