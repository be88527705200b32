//! The ops that combine many elements into one. Those that are free to choose their order are
//! reductions of `linalg`, and the others are loops.

use cranelift_entity::EntityRef;
use itertools::Itertools;
use tfc_ir::{Combiner, Dim, EinsumSpec, Label, Semiring, TensorType, accumulator};

use super::code::Code;
use super::elementwise::{binary, convert};
use super::scalar::Scalar;
use super::structured::{Map, Nest, identity};
use super::tensor::{Tensor, Value};

pub fn einsum<'a>(
    code: &'a Code,
    spec: &EinsumSpec,
    semiring: Semiring,
    args: &[Value<'a>],
    ty: &TensorType,
) -> Value<'a> {
    let extents = spec.extents(args.iter().map(Value::shape));
    let operand = |(term, arg): (&Vec<Label>, &Value<'a>)| {
        let axes = term.iter().zip(arg.shape()).map(|(&label, &extent)| {
            (extent != Dim::ONE || extents[label] == Dim::ONE).then(|| label.index())
        });
        (arg.clone(), axes.collect())
    };
    let ins = spec.inputs().iter().zip(args).map(operand).collect_vec();
    let output = spec.output().iter().map(|label| Some(label.index())).collect();
    let mut nest = Nest::new(spec.labels().len(), output);
    let names = spec.labels().map(|label| spec.name(label).to_owned()).collect_vec();
    if names.iter().all(|name| matches!(name.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z'])) {
        nest.loops = names;
    }
    let zero = code.constant(accumulator(ty.dtype), semiring.zero(ty.dtype));
    accumulate(&nest, &ins, (semiring.sum(), zero), ty, |factors| {
        let product = factors.into_iter().reduce(|a, b| binary(semiring.product(), a, b));
        product.expect("an einsum has an operand")
    })
}

pub fn reduce<'a>(
    x: &Tensor<'a>,
    combiner: Combiner,
    axes: &[usize],
    ty: &TensorType,
) -> Value<'a> {
    let rank = x.ty.rank();
    let nest = Nest::new(rank, kept(rank, axes).map(Some).collect());
    let start = x.code.constant(accumulator(ty.dtype), combiner.identity(ty.dtype));
    let ins = [(Value::Tensor(x.clone()), identity(rank))];
    accumulate(&nest, &ins, (combiner, start), ty, |items| items[0])
}

/// Combines the `term` at each point of `nest` into totals that begin as `start`. The elements of
/// `ins` are widened to the dtype of that, and the totals are rounded once.
fn accumulate<'a>(
    nest: &Nest,
    ins: &[(Value<'a>, Map)],
    (combiner, start): (Combiner, Scalar<'a>),
    ty: &TensorType,
    term: impl Fn(Vec<Scalar<'a>>) -> Scalar<'a>,
) -> Value<'a> {
    let code = start.code;
    let step = |items: &[Scalar<'a>], total| {
        let items = items.iter().map(|&item| convert(item, start.dtype())).collect();
        binary(combiner.op(), total, term(items))
    };
    let totals = if nest.loops.is_empty() {
        Value::Scalar(step(&ins.iter().map(|(value, _)| value.scalar()).collect_vec(), start))
    } else {
        let outs = [start.fill(&ty.shape)];
        code.generic(nest, ins, &outs, |items, totals| vec![step(items, totals[0])]).remove(0)
    };
    match start.dtype() == ty.dtype {
        true => totals,
        false => code.map(ty, &[totals], |total| convert(total[0], ty.dtype)),
    }
}

pub fn fold<'a>(
    code: &'a Code,
    args: &[Value<'a>],
    axes: &[usize],
    types: &[TensorType],
    combine: impl Fn(&[Value<'a>]) -> Vec<Value<'a>>,
) -> Vec<Value<'a>> {
    let (tensors, initial) = args.split_at(args.len() / 2);
    let run = axes.iter().map(|&axis| tensors[0].shape()[axis]).collect_vec();
    code.tabulate(types, &[], |_| {
        let outer = (0..types[0].rank()).map(|axis| code.position(axis)).collect_vec();
        let totals = code.for_each_point(&run, initial.to_vec(), &|inner, mut values| {
            let mut point = outer.clone();
            axes.iter().zip(inner).for_each(|(&axis, &index)| point.insert(axis, index));
            values.extend(tensors.iter().map(|tensor| Value::Scalar(tensor.get(&point))));
            combine(&values)
        });
        totals.iter().map(Value::scalar).collect()
    })
}

pub fn cumulative<'a>(x: &Tensor<'a>, combiner: Combiner, axis: usize) -> Value<'a> {
    let (code, TensorType { dtype, shape }) = (x.code, &x.ty);
    let rows = kept(shape.len(), &[axis]).map(|other| shape[other]).collect_vec();
    let start = vec![Value::Tensor(code.empty(&x.ty))];
    let mut end = code.for_each_point(&rows, start, &|row, mut state| {
        state.push(Value::Scalar(code.constant(accumulator(*dtype), 0)));
        state = code.for_each(shape[axis], state, |index, state| {
            let point = [&row[..axis], &[index], &row[axis..]].concat();
            let item = convert(x.get(&point), accumulator(*dtype));
            let total = index.eq(0).select(item, binary(combiner.op(), state[1].scalar(), item));
            let written = state[0].tensor().set(&point, convert(total, *dtype));
            vec![Value::Tensor(written), Value::Scalar(total)]
        });
        state.truncate(1);
        state
    });
    end.remove(0)
}

/// The axes below `rank` that are not among `removed`.
fn kept(rank: usize, removed: &[usize]) -> impl Iterator<Item = usize> {
    (0..rank).filter(|axis| !removed.contains(axis))
}
