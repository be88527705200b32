//! Control flow. A region runs with the sizes of the function around it.

use itertools::Itertools;
use tfc_runtime::abi::check_message;
use tfc_runtime::{ErrorKind, Tensor};

use super::{Concrete, Sizes, indexing};
use crate::{Diagnostic, Region};

type Outcome = Result<Vec<Tensor>, Diagnostic>;

pub(super) fn check(message: &str, args: &[Tensor]) -> Outcome {
    if args[0].item()? {
        return Ok(Vec::new());
    }
    let values: Vec<i64> = args[1..].iter().map(Tensor::item).try_collect()?;
    Err(Diagnostic::new(ErrorKind::Check, check_message(message, &values).to_string()))
}

impl Sizes {
    pub(super) fn branch(&self, [first, second]: &[Region; 2], args: &[Tensor]) -> Outcome {
        self.call(if args[0].item()? { first } else { second }, &args[1..])
    }

    pub(super) fn repeat(&self, condition: &Region, body: &Region, args: &[Tensor]) -> Outcome {
        let (mut state, carries) = (args.to_vec(), body.results().len());
        while self.call(condition, &state)?[0].item()? {
            let next = self.call(body, &state)?;
            state.splice(..carries, next);
        }
        state.truncate(carries);
        Ok(state)
    }

    /// Runs `body` at each of `indices`, which go from one end of the first axis to the other.
    pub(super) fn scan(
        &self,
        body: &Region,
        indices: impl Iterator<Item = usize>,
        [carried, sequences, fixed]: [&[Tensor]; 3],
        stacks: &[Concrete],
    ) -> Outcome {
        let mut carried = carried.to_vec();
        let mut steps = Vec::new();
        for index in indices {
            let slices: Vec<_> = sequences.iter().map(|all| all.index(0, index)).try_collect()?;
            let mut results = self.call(body, &[&carried, &slices, fixed].concat())?;
            let stacked = results.split_off(carried.len());
            steps.extend((!stacks.is_empty()).then_some((index, stacked)));
            carried = results;
        }
        steps.sort_by_key(|&(index, _)| index);
        for (position, Concrete { dtype, shape }) in stacks.iter().enumerate() {
            let slices = steps.iter().map(|(_, stacked)| stacked[position].clone()).collect_vec();
            carried.push(indexing::concat(0, &slices, *dtype, shape)?);
        }
        Ok(carried)
    }
}
