//! The functions that an image exports. They are loop IR like the kernels, so the runtime interprets
//! nothing.

use std::mem::offset_of;

use indexmap::IndexSet;
use tfc_ir::kernel::{Address, Base, Plan};
use tfc_ir::{Dim, DimComparison, DimOp, Guard, Relation};
use tfc_runtime::abi::{self, Context, Functions, Launch, Report};

use crate::frame::{Frame, Shared};
use crate::loops::{Cast, Code, Compare, Function, Lane, V};
use crate::module::{FunctionId, Word};

/// A little below 2^63, to allow for the rounding of a result that was estimated in `f64`.
const SIZE_LIMIT: f64 = 9.2e18;

/// One launch of a generated kernel.
pub struct Dispatch {
    pub function: FunctionId,
    pub tasks: Dim,
    pub grain: usize,
    pub operands: Vec<Address>,
}

/// The `shapes` function: checks `guards`, and that none of `sizes` overflows, then reports the sizes
/// of the results and of the arena.
pub fn shapes(
    shared: &Shared,
    plan: &Plan,
    guards: &[Guard],
    sizes: &IndexSet<Dim>,
    arena_bytes: Dim,
) -> Function {
    let code = Code::default();
    let [context, report, extents] = code.params();
    let frame = Frame::new(shared, context);
    let checked = |dim: Dim| frame.dim_with(dim, refuse_overflow);

    for (index, guard) in guards.iter().enumerate() {
        let Relation { lhs, comparison, rhs } = guard.relation;
        let (lhs, rhs) = (checked(lhs), checked(rhs));
        let fails = match comparison {
            DimComparison::Eq => lhs.ne(rhs),
            DimComparison::Ne => lhs.eq(rhs),
            DimComparison::Lt => rhs.compare(Compare::Le, lhs),
            DimComparison::Le => rhs.lt(lhs),
        };
        code.when(fails, || {
            report.at(offset_of!(Report, lhs)).store(lhs);
            report.at(offset_of!(Report, rhs)).store(rhs);
            code.return_value(code.index(index + 1));
        });
    }
    sizes.iter().for_each(|&size| _ = checked(size));
    let dynamic =
        plan.outputs.iter().flat_map(|ty| &ty.shape).filter(|dim| dim.as_usize().is_none());
    for (index, &extent) in dynamic.enumerate() {
        extents.at(8 * index).store(checked(extent));
    }
    report.at(offset_of!(Report, arena_bytes)).store(checked(arena_bytes));
    report.at(offset_of!(Report, slices)).store(code.index(1));
    code.return_value(context.like(abi::STATUS_OK));
    code.finish("shapes".into(), String::new())
}

/// Returns from `shapes` if `a op b` does not fit in 64 bits.
fn refuse_overflow<'a>(op: DimOp, a: V<'a>, b: V<'a>) {
    let [x, y] = [a, b].map(|operand| operand.cast(Cast::Signed, Lane::F64));
    let estimate = match op {
        DimOp::Add => x + y,
        DimOp::Mul => x * y,
        DimOp::FloorDiv | DimOp::Mod | DimOp::Min | DimOp::Max => return,
    };
    a.code
        .when(estimate.abs().gt(SIZE_LIMIT), || a.code.return_value(a.like(abi::STATUS_OVERFLOW)));
}

/// The `prepare` function. A plan has one slice, so no work is shared between slices.
pub fn prepare() -> Function {
    let code = Code::default();
    let [_context] = code.params();
    code.finish("prepare".into(), String::new())
}

/// The `run` function: one loop over constant descriptors, however many launches there are.
///
/// A descriptor is a length and then that many pairs, one for each word of a [`Launch`] and its
/// operands. The word is a run-time value that the first of the pair picks, plus the second.
pub fn run(shared: &Shared, plan: &Plan, dispatches: &[Dispatch]) -> Function {
    let mut values = IndexSet::<Value>::new();
    let mut words = Vec::new();
    for Dispatch { function, tasks, grain, operands } in dispatches {
        let mut pair = |value: Value, offset: Word| {
            [Word::Integer(values.insert_full(value).0 as i64), offset]
        };
        let number = |dim: Dim| Address { base: Base::Null, offset: dim };
        let addresses =
            [number(*tasks), number((*grain).into())].into_iter().chain(operands.iter().copied());
        words.push(Word::Integer((size_of::<Launch>() / 8 + operands.len()) as i64));
        words.extend(pair(Value::Image, Word::Offset(*function)));
        for address in addresses {
            words.extend(match address.offset.as_constant() {
                Some(offset) => pair(Value::Address(address.base.into()), Word::Integer(offset)),
                None => pair(Value::Address(address), Word::Integer(0)),
            });
        }
    }

    let code = Code::default();
    let [context, first_slice, end_slice] = code.params();
    let frame = Frame::new(shared, context);
    let table = code.stack(8 * values.len());
    for (index, value) in values.iter().enumerate() {
        table.at(8 * index).store(value.compute(&frame, plan));
    }
    let most_operands = dispatches.iter().map(|dispatch| dispatch.operands.len()).max();
    let launch = code.stack(size_of::<Launch>() + 8 * most_operands.unwrap_or(0));
    let descriptors = frame.data(words);
    code.for_each(first_slice..end_slice, 1, |_| {
        let next = code.variable(descriptors);
        code.repeat(code.index(dispatches.len()), |_| {
            let (length, pairs) = (next.get().at(0).load_word(), next.get() + 8);
            code.repeat(length, |word| {
                let pair = pairs + word * 16;
                launch
                    .word(word)
                    .store(table.word(pair.at(0).load_word()).load_word() + pair.at(8).load_word());
            });
            next.set(pairs + length * 16);
            code.call(
                frame.functions().at(offset_of!(Functions, launch)).load_word(),
                &[context, launch],
            );
        });
    });
    code.finish("run".into(), String::new())
}

/// A word that is known only at run time.
#[derive(PartialEq, Eq, Hash)]
enum Value {
    Image,
    Address(Address),
}

impl Value {
    fn compute<'a>(&self, frame: &Frame<'a>, plan: &Plan) -> V<'a> {
        let Self::Address(Address { base, offset }) = *self else {
            return frame.field(offset_of!(Context, image));
        };
        let buffer =
            |index: usize| frame.field(offset_of!(Context, buffers)).at(8 * index).load_word();
        let base = match base {
            Base::Input(position) => buffer(position),
            Base::Constant(position) => buffer(plan.inputs.len() + position),
            Base::Output(position) => buffer(plan.inputs.len() + plan.constants.len() + position),
            Base::Arena => frame.field(offset_of!(Context, arena)),
            Base::Null => frame.code.index(0),
        };
        base + frame.dim(offset)
    }
}
