//! Checks that what a call writes is apart from all else that it uses, without allocating.
//!
//! A tensor counts as every byte from its lowest to its highest.

use std::ops::Range;

use tfc_runtime::Executable;

use crate::error::{Outcome, bad_argument};
use crate::view::Views;

/// The results whose bytes are held on the stack at a time.
const BATCH: usize = 32;

/// Refuses a tensor that cannot lie in memory, or that overlaps the `workspace`.
pub(crate) fn check_memory(tensors: Views, workspace: &Range<usize>) -> Outcome {
    tensors.iter().try_for_each(|tensor| match overlap(&tensor.bytes()?, workspace) {
        true => Err(bad_argument(format_args!("{} overlaps the workspace", tensor.name))),
        false => Ok(()),
    })
}

/// Refuses a result that overlaps another, or an input, unless it is just the memory of an input that
/// it may overwrite.
pub(crate) fn check_results(code: &Executable, inputs: Views, results: Views) -> Outcome {
    for first in (0..results.len()).step_by(BATCH) {
        let mut batch = [const { 0..0 }; BATCH];
        for (bytes, result) in batch.iter_mut().zip(first..results.len()) {
            *bytes = results.get(result).bytes()?;
        }
        let batch = (first..results.len()).zip(&batch);
        let others = inputs.iter().map(|input| (input, true));
        for (other, is_input) in others.chain(results.iter().map(|result| (result, false))) {
            let (bytes, position) = (other.bytes()?, other.name.1);
            for (result, own) in batch.clone().filter(|(_, own)| overlap(own, &bytes)) {
                let why = match is_input {
                    false if result == position => continue,
                    false => "",
                    true if !code.may_overwrite(position, result) => ", which it may not overwrite",
                    true if *own != bytes || other.first().addr() != own.start => {
                        ", but only in part"
                    }
                    true => continue,
                };
                return Err(bad_argument(format_args!(
                    "result {result} overlaps {}{why}",
                    other.name
                )));
            }
        }
    }
    Ok(())
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
