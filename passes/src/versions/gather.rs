//! Joins an einsum with the einsums that only it reads, so that `(a @ b) @ c` gets the same versions
//! as one einsum of three operands.

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::{
    Definition, Diagnostic, EinsumSpec, Function, Inst, Label, Op, Order, Semiring, Value,
    accumulator,
};

use crate::Math;

/// The most operands of an einsum that gets versions. The code grows with them, and so does planning.
const MAX_OPERANDS: usize = 12;

/// An einsum whose order is open, over values of the function that it was found in.
pub(super) struct Gathered {
    pub spec: EinsumSpec,
    pub semiring: Semiring,
    pub args: Vec<Value>,
    /// The instructions that it stands for, besides the one that gives its result.
    pub inner: Vec<Inst>,
}

/// The einsum that ends in `root`, unless its order is given or it has too many operands.
pub(super) fn gather(
    function: &Function,
    root: Inst,
    uses: &SecondaryMap<Value, usize>,
    math: Math,
) -> Result<Option<Gathered>, Diagnostic> {
    let Op::Einsum { spec, order: Order::Auto, semiring } = &function[root].op else {
        return Ok(None);
    };
    let (spec, semiring, args) = (spec.clone(), *semiring, function[root].args.to_vec());
    let mut whole = Gathered { spec, semiring, args, inner: Vec::new() };
    // Each einsum rounds to a narrow float, which one einsum of them all would not.
    let dtype = function.ty(whole.args[0]).dtype;
    let may_join = math == Math::Sums && accumulator(dtype) == dtype;
    let mut position = 0;
    while may_join && let Some(&operand) = whole.args.get(position) {
        if let Definition::Result(inst) = function.definition(operand)
            && let Op::Einsum { spec, order: Order::Auto, semiring } = &function[inst].op
            && (*semiring, uses[operand]) == (whole.semiring, 1)
            && whole.args.len() + function[inst].args.len() - 1 <= MAX_OPERANDS
            && spec.output().iter().all_unique()
            && whole.spec.inputs()[position].iter().all_unique()
        {
            whole.spec = substituted(&whole.spec, position, spec)?;
            whole.args.splice(position..=position, function[inst].args.iter().copied());
            whole.inner.push(inst);
        } else {
            position += 1;
        }
    }
    Ok((whole.args.len() <= MAX_OPERANDS).then_some(whole))
}

/// `outer` with the operands of `inner` in place of its result, the operand at `position`.
fn substituted(
    outer: &EinsumSpec,
    position: usize,
    inner: &EinsumSpec,
) -> Result<EinsumSpec, Diagnostic> {
    let mut taken = outer.labels().map(|label| outer.name(label).to_owned()).collect_vec();
    let mut names = SecondaryMap::<Label, String>::new();
    for label in inner.labels() {
        names[label] = match inner.output().iter().position(|&kept| kept == label) {
            Some(axis) => outer.name(outer.inputs()[position][axis]).to_owned(),
            None => {
                let letters = ('a'..='z').chain('A'..='Z').chain('\u{4e00}'..).map(String::from);
                let mut free = std::iter::once(inner.name(label).to_owned()).chain(letters);
                let name = free.find(|name| !taken.contains(name)).expect("letters do not run out");
                taken.push(name.clone());
                name
            }
        };
    }
    let of_outer = |labels: &[Label]| labels.iter().map(|&label| outer.name(label)).collect_vec();
    let of_inner = |labels: &Vec<Label>| labels.iter().map(|&label| &*names[label]).collect_vec();
    let mut inputs = outer.inputs().iter().map(|labels| of_outer(labels)).collect_vec();
    inputs.splice(position..=position, inner.inputs().iter().map(of_inner));
    EinsumSpec::new(inputs, of_outer(outer.output()))
}
