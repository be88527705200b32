//! Walks a function and its regions: the signature, guards, control flow, and what writes each op.

use std::collections::HashMap;

use itertools::{Itertools, chain};
use tfc_ir::{CompareOp, Diagnostic, Dim, DimComparison, Function, Guard, Op, Relation, Span};
use tfc_ir::{Region, TensorType};
use tfc_runtime::{DType, ErrorKind};

use super::code::{Code, list, quoted};
use super::scalar::{Scalar, Type};
use super::structured::typed;
use super::tensor::{Tensor, Value, is_empty, tensor_type};
use super::{combining, elementwise, indexing};

/// Writes `function`, which has no extension op, into the empty `code`, and gives its text.
pub fn main(code: &Code, function: &Function) -> String {
    let (mut args, mut params) = (Vec::new(), Vec::new());
    for param in function.params() {
        let ty = function.ty(param.value);
        let name = function.value_name(param.value).unwrap_or_default();
        let tensor = Tensor { code, name: code.fresh(), ty: ty.clone() };
        code.suggest(tensor.name, name);
        let attributes = format!("tfc.name = {}, tfc.type = {}", quoted(name), quoted(ty));
        params.push(format!("\n      {tensor}: {} {{{attributes}}}", tensor_type(ty)));
        args.push((name, tensor));
    }
    bind_sizes(code, &args);

    let args = args.into_iter().map(|(_, tensor)| tensor.value()).collect_vec();
    let results = body(code, function, &args);
    let results = results.iter().map(|result| Value::Tensor(result.tensor())).collect_vec();
    code.line(format!("return {}", typed(&results)).trim_end());
    let types = function.results().iter().map(|&result| function.ty(result));
    let types = types.map(|ty| format!("{} {{tfc.type = {}}}", tensor_type(ty), quoted(ty)));
    code.finish(&format!("func.func @main({})\n      -> ({})", params.join(","), list(types)))
}

/// Takes each named size from the first axis that has it, and checks the other dynamic axes.
fn bind_sizes<'a>(code: &'a Code, inputs: &[(&str, Tensor<'a>)]) {
    let mut others = Vec::new();
    for (name, input) in inputs {
        let axes = (0..).zip(&input.ty.shape).filter(|(_, dim)| dim.as_usize().is_none());
        for (axis, &dim) in axes {
            let op =
                format!("tensor.dim {input}, {} : {}", code.index(axis), tensor_type(&input.ty));
            let extent = code.hoist(|| code.scalar(Type::Index, op));
            match dim.as_symbol().map(|symbol| (symbol, code.symbols.borrow_mut())) {
                Some((symbol, mut known)) if !known.contains_key(&symbol) => {
                    known.insert(symbol, extent.named(symbol.name()).name);
                }
                _ => others.push((extent, dim, format!("input {name} must be {}", input.ty))),
            }
        }
    }
    for (extent, dim, message) in others {
        assert(extent.eq(code.size(dim)), message, None);
    }
}

/// Writes what `function` does with `args`, and gives its results.
fn body<'a>(code: &'a Code, function: &Function, args: &[Value<'a>]) -> Vec<Value<'a>> {
    function.guards().iter().for_each(|guard| check_guard(code, guard));
    let mut values = HashMap::new();
    let define = |values: &mut HashMap<_, _>, value, written: &Value<'a>| {
        let written = written.with_shape(&function.ty(value).shape);
        code.suggest(written.name(), function.value_name(value).unwrap_or_default());
        values.insert(value, written);
    };
    function
        .params()
        .iter()
        .zip(args)
        .for_each(|(param, arg)| define(&mut values, param.value, arg));
    for (_, inst) in function.insts() {
        let args = inst.args.iter().map(|arg| values[arg].clone()).collect_vec();
        let types = inst.results.iter().map(|&result| function.ty(result).clone()).collect_vec();
        let results = match &inst.op {
            Op::Check { message } => {
                assert(args[0].scalar(), message.clone(), inst.span);
                Vec::new()
            }
            op if !op.has_effect() && types.iter().all(is_empty) => {
                types.iter().map(|ty| Value::Tensor(code.empty(ty))).collect()
            }
            op => apply(code, op, &args, &types),
        };
        inst.results.iter().zip(&results).for_each(|(&id, value)| define(&mut values, id, value));
    }
    function.results().iter().map(|result| values[result].clone()).collect()
}

fn check_guard(code: &Code, guard: &Guard) {
    let Relation { lhs, comparison, rhs } = guard.relation;
    let comparison = match comparison {
        DimComparison::Eq => CompareOp::Eq,
        DimComparison::Ne => CompareOp::Ne,
        DimComparison::Lt => CompareOp::Lt,
        DimComparison::Le => CompareOp::Le,
    };
    assert(code.size(lhs).compare(comparison, code.size(rhs)), guard.fixed_message(), guard.span);
}

fn assert(holds: Scalar, message: String, span: Option<Span>) {
    let message = quoted(Diagnostic::new(ErrorKind::Check, message).at(span));
    holds.code.line(format_args!("cf.assert {holds}, {message}"));
}

/// The results of `op`, which have `types`.
fn apply<'a>(code: &'a Code, op: &Op, args: &[Value<'a>], types: &[TensorType]) -> Vec<Value<'a>> {
    match op {
        Op::Block { body: region, .. } => body(code, region, args),
        Op::Fold { axes, combine } => {
            combining::fold(code, args, axes, types, |args| body(code, combine, args))
        }
        Op::If { branches: [first, second] } => {
            let results = types.iter().map(|ty| code.declare(ty)).collect();
            let arm = |holds| body(code, if holds { first } else { second }, &args[1..]);
            code.branch(args[0].scalar(), results, arm)
        }
        Op::While { condition, body: step } => {
            let (carried, fixed) = args.split_at(types.len());
            let run = |region, state: &[_]| body(code, region, &[state, fixed].concat());
            code.repeat(
                carried,
                |state| run(condition, state)[0].scalar(),
                |state| run(step, state),
            )
        }
        &Op::Scan { body: ref step, length, carries, sequences, reverse } => {
            let (carried, rest) = args.split_at(carries);
            let (sequences, fixed) = rest.split_at(sequences);
            scan(code, step, (length, reverse), [carried, sequences, fixed], &types[carries..])
        }
        _ => vec![compute(code, op, args, &types[0])],
    }
}

/// The one result of `op`, which is not plainly empty.
fn compute<'a>(code: &'a Code, op: &Op, args: &[Value<'a>], ty: &TensorType) -> Value<'a> {
    let integer = |index: Scalar<'a>| index.cast("index_cast", Type::Of(DType::I64));
    match (op, args) {
        (Op::Constant(literal), _) => code.literal(&literal.0),
        (Op::Size(dim), _) => Value::Scalar(integer(code.size(*dim))),
        (Op::Iota { axis, .. }, _) => code.map(ty, &[], |_| integer(code.position(*axis))),
        (Op::Reshape(_), [x]) => indexing::reshape(code, x, ty),
        (Op::Transpose(_) | Op::Broadcast { .. }, [Value::Scalar(x)])
        | (Op::Slice(_) | Op::Pad(_), [Value::Scalar(x), ..]) => x.spread(&ty.shape),
        (Op::Transpose(order), [x]) => indexing::transpose(&x.tensor(), order, ty),
        (Op::Broadcast { axes, .. }, [x]) => indexing::broadcast(&x.tensor(), axes, ty),
        (Op::Slice(cuts), [x]) => indexing::slice(&x.tensor(), cuts, ty),
        (Op::Concat { axis }, _) => indexing::concat(code, args, *axis, ty),
        (Op::Pad(sides), [x, fill]) => indexing::pad(&x.tensor(), fill.scalar(), sides, ty),
        (Op::Gather { axes, .. }, _) => indexing::gather(code, args, axes, ty),
        (Op::Scatter { axes, combine }, _) => {
            indexing::scatter(code, args, axes, |pair| body(code, combine, pair)[0].scalar())
        }
        (Op::Reduce { axes, .. }, [x]) if axes.is_empty() => x.clone(),
        (Op::Reduce { combiner, axes }, [x]) => combining::reduce(&x.tensor(), *combiner, axes, ty),
        (Op::Cumulative { combiner, axis }, [x]) => {
            combining::cumulative(&x.tensor(), *combiner, *axis)
        }
        (Op::Einsum { spec, semiring, .. }, _) => {
            combining::einsum(code, spec, *semiring, args, ty)
        }
        _ => code.map(ty, args, |items| elementwise::element(op, items)),
    }
}

fn scan<'a>(
    code: &'a Code,
    step: &Region,
    (length, reverse): (Dim, bool),
    [carried, sequences, fixed]: [&[Value<'a>]; 3],
    stacks: &[TensorType],
) -> Vec<Value<'a>> {
    let stacks = stacks.iter().map(|ty| Value::Tensor(code.empty(ty)));
    code.for_each(length, chain(carried.to_vec(), stacks).collect(), |turn, state| {
        let index = if reverse { code.size(length - 1) - turn } else { turn };
        let (carried, stacks) = state.split_at(carried.len());
        let rows = sequences.iter().map(|sequence| sequence.tensor().row(index)).collect_vec();
        let mut next = body(code, step, &[carried, &rows, fixed].concat());
        for (row, stack) in next[carried.len()..].iter_mut().zip(stacks) {
            *row = Value::Tensor(stack.tensor().with_row(index, row));
        }
        next
    })
}
