//! `vmap` of a program, over some of its inputs, against a loop that interprets it for each element.

use fastrand::Rng;
use itertools::Itertools;
use tfc::ErrorKind::{Check, Guard};
use tfc::{Backend, Dim, Options, Result, Scalar, Spec, Tensor, Value, jit, vmap};
use tfc_ir::{Function, interp};

use crate::case::Case;
use crate::data::{one_in, pick};
use crate::judge::{self, Failure};

pub fn check(case: &Case, backend: Backend) -> Result<(), Failure> {
    let function = &case.function;
    let rng = &mut Rng::with_seed(function.insts().len() as u64);
    let mut mapped = function.params().iter().map(|_| !one_in(rng, 3)).collect_vec();
    let Some(last) = mapped.last_mut() else { return Ok(()) };
    *last = true;
    let options = Options::new().backend(backend).cache(None);
    let program = batched(function, &mapped).and_then(|program| program.with_options(options));
    let program = program.map_err(|error| format!("it is refused: {error}"))?;
    let executable = program.compile().map_err(|error| format!("{error}\n{program}"))?;

    for (call, size) in case.calls.iter().cartesian_product([3, 1, 0]) {
        let vary = |(input, &mapped): (&Tensor, &bool)| match mapped {
            true => varied(rng, input, size),
            false => input.clone(),
        };
        let inputs = call.inputs.iter().zip(&mapped).map(vary).collect_vec();
        let element = |index| {
            let slice = |(input, &mapped): (&Tensor, &bool)| match mapped {
                true => input.index(0, index).unwrap(),
                false => input.clone(),
            };
            let inputs = inputs.iter().zip(&mapped).map(slice).collect_vec();
            interp::run(function, &inputs)
        };
        let expected: Result<Vec<_>> = (0..size).map(element).collect();
        match (executable.call(&inputs), expected) {
            (Ok(results), Ok(expected)) => {
                assert!(results.iter().all(|result| result.shape()[0] == size));
                expected.iter().enumerate().try_for_each(|(index, expected)| {
                    let results = results.iter().map(|all| all.index(0, index).unwrap());
                    judge::compare(&results.collect_vec(), expected, case.tolerances.clone())
                })
            }
            // What is the same for all elements is checked even if there are none.
            (Err(error), _) if matches!(error.kind(), Guard | Check) && size == 0 => Ok(()),
            // The loop ends at its first element's failure, and the batch at its first op's.
            (Err(error), Err(_)) if matches!(error.kind(), Guard | Check) => Ok(()),
            (Err(error), _) => Err(format!("unexpected: {error}")),
            (Ok(_), Err(expected)) => Err(format!("it does not fail with `{expected}`")),
        }
        .map_err(|failure| format!("a batch of {size}: {failure}\n{program}"))?;
    }
    Ok(())
}

/// `function` with a first axis of a named size on the `mapped` inputs. The others are captured.
fn batched(function: &Function, mapped: &[bool]) -> Result<tfc::Program> {
    let specs = function.params().iter().zip(mapped).map(|(param, &mapped)| {
        let ty = function.ty(param.value);
        let shape = mapped.then(|| Dim::named("batch")).into_iter().chain(ty.shape.clone());
        Spec::new(ty.dtype, shape.collect_vec())
    });
    let specs = specs.collect_vec();
    let (function, positions) = (function.clone(), mapped.iter().positions(|&x| x).collect_vec());
    let all = jit(move |inputs: Vec<Value>| {
        let one = |slices: Vec<Value>| {
            let mut inputs = inputs.clone();
            positions.iter().zip(slices).for_each(|(&at, slice)| inputs[at] = slice);
            tfc_frontend::inline(&function, inputs, &[])
        };
        vmap(one)(positions.iter().map(|&at| inputs[at]).collect())
    });
    all.lower(specs)
}

/// A stack of `count` tensors like `input`, whose elements are its own, 0 or 1.
fn varied(rng: &mut Rng, input: &Tensor, count: usize) -> Tensor {
    let (dtype, own) = (input.dtype(), input.scalars().collect_vec());
    let element = |_| match one_in(rng, 3) {
        true => Scalar::Int(rng.i64(0..=1)).cast(dtype),
        false => pick(rng, &own),
    };
    let shape = [&[count], input.shape()].concat();
    Tensor::from_scalars(dtype, shape, (0..count * own.len()).map(element)).unwrap()
}
