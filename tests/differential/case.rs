//! A finished random function, with its inputs and the right answers.

use std::fmt;

use itertools::Itertools;
use tfc_ir::{Function, Literal, Target};
use tfc_runtime::{Error, ErrorKind, Result, Tensor};

use crate::judge::{self, Failure, Tolerance};

/// A function, and calls of it whose outcomes the interpreter has given. It prints as a file test.
pub struct Case {
    pub function: Function,
    pub target: Target,
    /// One for each result.
    pub tolerances: Vec<Tolerance>,
    pub calls: Vec<Call>,
}

pub struct Call {
    pub inputs: Vec<Tensor>,
    /// An error only where a guard or a check fails.
    pub expected: Result<Vec<Tensor>>,
}

impl Case {
    /// Checks that `run` gives the expected outcome of each call.
    pub fn judge(&self, run: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<(), Failure> {
        self.calls.iter().enumerate().try_for_each(|(number, call)| {
            let tolerances = self.tolerances.iter().copied();
            match (run(&call.inputs), &call.expected) {
                (Ok(results), Ok(expected)) => judge::compare(&results, expected, tolerances),
                (Err(error), Err(expected)) if is_same(&error, expected) => Ok(()),
                (Err(error), Err(expected)) => Err(format!("`{error}` is not `{expected}`")),
                (Ok(_), Err(expected)) => Err(format!("it does not fail with `{expected}`")),
                (Err(error), Ok(_)) => Err(format!("unexpected: {error}")),
            }
            .map_err(|failure| format!("run {number}: {failure}"))
        })
    }
}

/// A function that was read from text has a span before each message, and names in its guards.
fn is_same(error: &Error, expected: &Error) -> bool {
    error.kind() == expected.kind()
        && (error.kind() == ErrorKind::Guard || error.to_string().ends_with(&expected.to_string()))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Target { l1_bytes, l2_bytes, l3_bytes, cores, .. } = self.target;
        writeln!(f, "; target: l1={l1_bytes} l2={l2_bytes} l3={l3_bytes} cores={cores}")?;
        write!(f, "{}", self.function)?;
        let tensors = |tensors: &[Tensor]| {
            tensors.iter().map(|tensor| Literal(tensor.clone())).join(", ").replace("\n    ", " ")
        };
        let sign = self.tolerances.iter().copied().fold(Tolerance::Bits, Tolerance::or).sign();
        self.calls.iter().try_for_each(|call| {
            writeln!(f, "; run: {}", tensors(&call.inputs))?;
            match &call.expected {
                Ok(results) => writeln!(f, ";| {sign} {}", tensors(results)),
                Err(error) => writeln!(f, ";| fails: {error}"),
            }
        })
    }
}
