//! Splits a sliced contraction around one of its loops, so that a caller can run that loop: in
//! several processes, or with a pause in it. Each part is an ordinary function.

use itertools::Itertools;
use tfc_ir::kernel::Plan;
use tfc_ir::{Definition, Diagnostic, Dim, Function, Op, TensorType, Value, accumulator};

use super::emit::Apart;
use crate::Planned;
use crate::dce::returning;
use crate::rewrite::{Rewriter, keep};

/// A loop over slices, and what follows it. What comes *before* it takes the inputs, and gives those
/// operands of the loop that are not inputs themselves.
pub struct Split<T> {
    /// The number of turns.
    pub slices: usize,
    /// The position of each operand of the loop, among the inputs followed by the results of before.
    pub operands: Vec<usize>,
    /// Takes nothing, and gives the total of no turns.
    pub zero: T,
    /// Takes an `i64` vector of turns and the operands, and gives a stack with the term of each turn.
    pub terms: T,
    /// Takes a total, turns and their terms, and gives the total with each term added in order.
    pub add: T,
    /// Takes the inputs and a total, and gives the result, which is linear in the total. Without it
    /// the total is the result.
    pub after: Option<T>,
}

impl<T> Split<T> {
    /// The parts, in the order of the fields.
    pub fn parts(&self) -> impl Iterator<Item = &T> {
        [&self.zero, &self.terms, &self.add].into_iter().chain(&self.after)
    }

    /// The same split with what `map` makes of each part.
    pub fn try_map<U, E>(self, map: impl Fn(T) -> Result<U, E>) -> Result<Split<U>, E> {
        Ok(Split {
            slices: self.slices,
            operands: self.operands,
            zero: map(self.zero)?,
            terms: map(self.terms)?,
            add: map(self.add)?,
            after: self.after.map(map).transpose()?,
        })
    }
}

impl Split<Planned> {
    /// The most bytes of intermediates, in arenas or between them, if terms are made one at a time.
    pub(crate) fn peak_bytes(&self, before: &Plan) -> usize {
        let bytes = |ty: &TensorType| {
            let one_turn = ty.bytes().substitute(|_| Some(Dim::ONE));
            one_turn.as_usize().expect("all other sizes are static")
        };
        let results = |plan: &Plan| plan.outputs.iter().map(bytes).fold(0, usize::saturating_add);
        let arena = |(_, plan): &Planned| plan.body.fixed_bytes;
        let turn = arena(&self.terms).max(arena(&self.add)).saturating_add(results(&self.terms.1));
        let up_to_after = before.body.fixed_bytes.max(turn).saturating_add(results(before));
        match &self.after {
            None => up_to_after,
            Some(after) => up_to_after.max(arena(after)).saturating_add(results(&self.zero.1)),
        }
    }
}

/// The value that the only result of `function` merely rearranges or rounds, so that parts of a sum
/// there give parts of the result. There is none if the function has named sizes or effects.
pub(super) fn shareable(function: &Function) -> Option<Value> {
    let is_static = |value| function.ty(value).static_shape().is_some();
    let is_plain = function.params().iter().all(|param| is_static(param.value))
        && !function.has_op(&Op::has_effect);
    let source = |&value: &Value| {
        let inst = function.producer(value)?;
        let is_linear = match inst.op {
            Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast { .. } => true,
            Op::Convert(narrow) => accumulator(narrow) == function.ty(inst.args[0]).dtype,
            _ => false,
        };
        is_linear.then(|| inst.args[0])
    };
    let result = function.results().iter().copied().exactly_one().ok();
    std::iter::successors(result.filter(|_| is_plain), source).last()
}

/// What comes before the loop that `function` has set `apart`, and the rest.
pub(super) fn split(
    function: &Function,
    Apart { slices, operands, zero, terms, add }: Apart,
) -> Result<(Function, Split<Function>), Diagnostic> {
    let (total, inputs) = function.params().split_last().expect("the total is a parameter");
    let mut kept = Vec::new();
    let position = |value: Value| match function.definition(value) {
        // A loop reads row-major tensors, and no turn is to copy one.
        Definition::Param(position) if inputs[position].strides.is_none() => position,
        _ => {
            kept.extend((!kept.contains(&value)).then_some(value));
            inputs.len() + kept.iter().take_while(|&&earlier| earlier != value).count()
        }
    };
    let operands = operands.into_iter().map(position).collect();

    let before = returning(function, &kept)?;
    let before =
        Rewriter::new(&before).keep_params(&before.params()[..inputs.len()])?.rewrite(keep)?;
    let after = (function.results() != [total.value]).then(|| function.clone());
    Ok((before, Split { slices, operands, zero, terms, add, after }))
}
