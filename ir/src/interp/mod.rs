//! The reference interpreter, which defines what each op means and judges passes and backends.
//!
//! It is written to be plainly right, and shares no code with them. Each op rounds to its dtype.
//! Reductions and einsums on floats work in double precision and round once, at the end. Results
//! may be strided views of the inputs.

mod einsum;
mod scalar;

use std::collections::HashMap;

use itertools::{Itertools, izip};
use tfc_runtime::{DType, Error, ErrorKind, Kind, Result, Scalar, Tensor};

use crate::op::Operand;
use crate::{
    Combiner, Diagnostic, Dim, DimComparison, Function, Guard, Op, Symbol, TensorType, Value,
};

/// Calls `function`, after checking `inputs` against its parameters and its guards. The inputs may
/// have any strides.
pub fn run(function: &Function, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let sizes = bind(function, inputs)?;
    let resolve = |dim: Dim| dim.substitute(|symbol| sizes.get(&symbol).copied());
    function.guards().iter().try_for_each(|guard| check(guard, resolve))?;

    let params = function.params().iter().map(|param| param.value);
    let mut values: HashMap<Value, Tensor> = params.zip(inputs.iter().cloned()).collect();
    let args = function.insts().flat_map(|(_, inst)| &inst.args);
    let mut uses_left = args.chain(function.results()).counts();
    for (_, inst) in function.insts() {
        let args = inst.args.iter().map(|arg| values[arg].clone()).collect_vec();
        let results = eval(&inst.op.clone().map_dims(resolve), &args)
            .map_err(|error| Diagnostic::new(error.kind(), error.to_string()).at(inst.span))?;
        values.extend(inst.results.iter().copied().zip(results));
        for arg in &inst.args {
            if *uses_left.entry(arg).and_modify(|uses| *uses -= 1).or_default() == 0 {
                values.remove(arg);
            }
        }
    }
    Ok(function.results().iter().map(|result| values[result].clone()).collect())
}

/// The results of `op`, whose own dims must be constants. Operands that do not fit are an error.
pub fn eval(op: &Op, args: &[Tensor]) -> Result<Vec<Tensor>> {
    let types = args.iter().map(TensorType::of).collect_vec();
    let operand = |(position, ty)| Operand { name: format!("operand {position}").into(), ty };
    let operands = types.iter().enumerate().map(operand).collect_vec();
    op.dims().iter().try_for_each(|&dim| known(dim).map(drop))?;
    let mut guards = Vec::new();
    let results = op.infer(&operands, &mut guards)?;
    guards.iter().try_for_each(|guard| check(guard, |dim| dim))?;
    let shape = results[0].static_shape().expect("the guards rule out negative extents");
    Ok(vec![compute(op, args, results[0].dtype, &shape)?])
}

/// The value of each symbol, taken from the first axis that has it as its extent.
fn bind(function: &Function, inputs: &[Tensor]) -> Result<HashMap<Symbol, Dim>> {
    let (name, params) = (function.name(), function.params());
    if inputs.len() != params.len() {
        let (wanted, given) = (params.len(), inputs.len());
        let noun = if wanted == 1 { "input" } else { "inputs" };
        let message = format!("{name} takes {wanted} {noun}, but was given {given}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let mut sizes = HashMap::new();
    for (param, input) in params.iter().zip(inputs) {
        for (dim, &extent) in function.ty(param.value).shape.iter().zip(input.shape()) {
            if let Some(symbol) = dim.as_symbol() {
                sizes.entry(symbol).or_insert(Dim::from(extent));
            }
        }
    }
    let size = |symbol| sizes.get(&symbol).copied();
    for (param, input) in params.iter().zip(inputs) {
        let (wanted, given) = (function.ty(param.value), TensorType::of(input));
        let resolved = wanted.shape.iter().map(|dim| dim.substitute(size)).collect_vec();
        if wanted.dtype == given.dtype && resolved == given.shape {
            continue;
        }
        let name = function.value_name(param.value).unwrap_or_default();
        let mut message = format!("input {name} must be {wanted}, but is {given}");
        if wanted.rank() == given.rank() && resolved != given.shape && resolved != wanted.shape {
            message += &format!("; the other axes make its shape [{}]", resolved.iter().join(", "));
        }
        let kind = if wanted.dtype == given.dtype { ErrorKind::Shape } else { ErrorKind::Type };
        return Err(Error::new(kind, message));
    }
    Ok(sizes)
}

fn check(guard: &Guard, resolve: impl Fn(Dim) -> Dim) -> Result<()> {
    let (lhs, rhs) = (known(resolve(guard.relation.lhs))?, known(resolve(guard.relation.rhs))?);
    let holds = match guard.relation.comparison {
        DimComparison::Eq => lhs == rhs,
        DimComparison::Ne => lhs != rhs,
        DimComparison::Lt => lhs < rhs,
        DimComparison::Le => lhs <= rhs,
    };
    if holds {
        return Ok(());
    }
    let message = guard.explain(lhs.into(), rhs.into());
    Err(Diagnostic::new(ErrorKind::Guard, message).at(guard.span).into())
}

fn known(dim: Dim) -> Result<i64> {
    dim.as_constant().ok_or_else(|| match dim.overflowed() {
        true => Error::new(ErrorKind::Shape, "a size overflows 64 bits"),
        false => Error::new(ErrorKind::Shape, format!("size {dim} is not known")),
    })
}

/// The result of `op` on operands that fit it, given the result's type.
fn compute(op: &Op, args: &[Tensor], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let elements = |arg: usize| args[arg].scalars();
    let collect =
        |scalars: &mut dyn Iterator<Item = Scalar>| Tensor::from_scalars(dtype, shape, scalars);
    match op {
        Op::Constant(literal) => Ok(literal.0.clone()),
        Op::Size(dim) => Ok(Tensor::scalar(known(*dim)?)),
        Op::Iota { axis, .. } => Tensor::from_fn(shape, |index| index[*axis] as i64),
        Op::Unary(op) => collect(&mut elements(0).map(|x| scalar::unary(*op, x))),
        Op::Binary(op) => collect(
            &mut elements(0).zip(elements(1)).map(|(a, b)| scalar::binary(*op, dtype, a, b)),
        ),
        Op::Compare(op) => collect(
            &mut elements(0).zip(elements(1)).map(|(a, b)| scalar::compare(*op, a, b).into()),
        ),
        Op::Select => collect(
            &mut izip!(elements(0), elements(1), elements(2))
                .map(|(condition, a, b)| if condition == Scalar::Bool(true) { a } else { b }),
        ),
        Op::Convert(_) => collect(&mut elements(0)),
        Op::Reshape(_) => args[0].reshape(shape),
        Op::Transpose(permutation) => args[0].permute(permutation.axes()),
        Op::Broadcast { axes, .. } => {
            let mut aligned = vec![1; shape.len()];
            axes.iter().zip(args[0].shape()).for_each(|(&axis, &extent)| aligned[axis] = extent);
            args[0].reshape(aligned)?.broadcast_to(shape)
        }
        Op::Reduce { combiner, axes } => reduce(*combiner, axes, &args[0], shape),
        Op::Einsum { spec, order } => einsum::eval(spec, order, args, shape),
    }
}

fn reduce(combiner: Combiner, axes: &[usize], operand: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let dtype = operand.dtype();
    let wide = match dtype.kind() {
        Kind::Float => DType::F64,
        Kind::Complex => DType::C128,
        Kind::Bool | Kind::Signed | Kind::Unsigned => dtype,
    };
    let kept = (0..operand.rank()).filter(|axis| !axes.contains(axis));
    let reduced_last = operand.permute(kept.chain(axes.iter().copied()).collect_vec())?;
    let run: usize = axes.iter().map(|&axis| operand.shape()[axis]).product();
    let mut elements = reduced_last.scalars();
    let totals = (0..shape.iter().product::<usize>()).map(|_| {
        let run = elements.by_ref().take(run);
        let total = run.reduce(|a, b| scalar::binary(combiner.op(), wide, a, b));
        total.unwrap_or_else(|| combiner.identity(dtype))
    });
    Tensor::from_scalars(dtype, shape, totals)
}
