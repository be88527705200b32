//! The ops that pick and place elements. Their results are not plainly empty.

use itertools::{Itertools, izip};
use tfc_ir::{Cut, Dim, Indexing, Padding, Permutation, TensorType};
use tfc_runtime::DType;

use super::code::{Code, list};
use super::scalar::{Scalar, Type};
use super::tensor::{Tensor, Value, is_empty, tensor_type, whole};

pub fn reshape<'a>(code: &'a Code, x: &Value<'a>, ty: &TensorType) -> Value<'a> {
    if ty.rank() == 0 || x.shape().is_empty() {
        return x.get(&vec![code.index(0); x.shape().len()]).spread(&ty.shape);
    }
    let x = x.tensor();
    // The extents are then 0 at run time.
    if is_empty(&x.ty) {
        return Value::Tensor(code.empty(ty));
    }
    if x.ty.static_shape().is_none() || ty.static_shape().is_none() {
        let extents = list(ty.shape.iter().map(|&extent| code.size(extent)));
        let shape_type = format!("tensor<{}xindex>", ty.rank());
        let shape = code.define(format_args!("tensor.from_elements {extents} : {shape_type}"));
        let op = format!("tensor.reshape {x}({shape}) : ({}, {shape_type}) ->", tensor_type(&x.ty));
        return Value::Tensor(code.tensor(ty, op));
    }
    let mut result = x;
    if result.ty.rank() > 1 {
        let (axes, from) = (list(0..result.ty.rank()), tensor_type(&result.ty));
        let op = format!("tensor.collapse_shape {result} [[{axes}]] : {from} into");
        result = code.tensor(&TensorType::new(ty.dtype, [ty.elements()]), op);
    }
    if ty.rank() > 1 {
        let (axes, shape, from) = (list(0..ty.rank()), list(&ty.shape), tensor_type(&result.ty));
        let op =
            format!("tensor.expand_shape {result} [[{axes}]] output_shape [{shape}] : {from} into");
        result = code.tensor(ty, op);
    }
    Value::Tensor(result)
}

pub fn transpose<'a>(x: &Tensor<'a>, permutation: &Permutation, ty: &TensorType) -> Value<'a> {
    let (ins, outs, axes) = (x.typed(), x.code.empty(ty).typed(), list(permutation.axes()));
    let op = format!("linalg.transpose ins({ins}) outs({outs}) permutation = [{axes}]");
    Value::Tensor(Tensor { code: x.code, name: x.code.define(op), ty: ty.clone() })
}

pub fn broadcast<'a>(x: &Tensor<'a>, axes: &[usize], ty: &TensorType) -> Value<'a> {
    let map = izip!(&x.ty.shape, axes).map(|(&extent, &axis)| (extent != Dim::ONE).then_some(axis));
    let ins = [(Value::Tensor(x.clone()), map.collect())];
    x.code.tabulate(std::slice::from_ref(ty), &ins, <[_]>::to_vec).remove(0)
}

pub fn slice<'a>(x: &Tensor<'a>, cuts: &[Cut], ty: &TensorType) -> Value<'a> {
    let code = x.code;
    // `tensor.extract_slice` goes only forwards, and from inside its axis even if it takes nothing.
    let is_plain = |(cut, extent): (&Cut, &Dim)| {
        let inside = 0..extent.as_constant().unwrap_or(i64::MAX);
        cut.step > 0 && cut.start.as_constant().is_none_or(|start| inside.contains(&start))
    };
    if cuts.iter().zip(&x.ty.shape).all(is_plain) {
        return Value::Tensor(x.slice(&code.window(cuts), ty));
    }
    code.map(ty, &[], |_| {
        let place = |(axis, cut): (usize, &Cut)| match (cut.start, cut.step) {
            (Dim::ZERO, 1) => code.position(axis),
            _ => code.position(axis) * cut.step as i64 + code.size(cut.start),
        };
        x.get(&cuts.iter().enumerate().map(place).collect_vec())
    })
}

pub fn concat<'a>(code: &'a Code, parts: &[Value<'a>], axis: usize, ty: &TensorType) -> Value<'a> {
    let (mut joined, mut start) = (code.empty(ty), Dim::ZERO);
    for part in parts {
        let mut shape = ty.shape.clone();
        shape[axis] = part.shape()[axis];
        let mut cuts = whole(&shape);
        (cuts[axis].start, start) = (start, start + shape[axis]);
        joined = joined.with_slice(&code.window(&cuts), &part.tensor().with_shape(&shape));
    }
    Value::Tensor(joined)
}

pub fn pad<'a>(x: &Tensor<'a>, fill: Scalar<'a>, sides: &[Padding], ty: &TensorType) -> Value<'a> {
    let cuts = sides.iter().zip(&x.ty.shape).map(|(side, &extent)| Cut {
        start: side.low,
        step: (side.interior as isize).saturating_add(1),
        extent,
    });
    Value::Tensor(fill.fill(&ty.shape).with_slice(&x.code.window(&cuts.collect_vec()), x))
}

pub fn gather<'a>(
    code: &'a Code,
    args: &[Value<'a>],
    axes: &[Indexing],
    ty: &TensorType,
) -> Value<'a> {
    code.map(ty, &args[1..], |indices| {
        let mut indices = indices.iter();
        let place = axes.iter().zip(args[0].shape()).map(|(axis, &extent)| {
            let index = axis.indexed.then(|| indices.next()).flatten().map(|index| {
                let last = code.size(extent - axis.window(&ty.shape));
                index.cast("index_cast", Type::Index).max(0).min(last)
            });
            sum(code, index, axis.along.map(|along| code.position(along)))
        });
        args[0].get(&place.collect_vec())
    })
}

/// Loops keep the order of the updates, which `linalg` and `tensor.scatter` would leave open.
pub fn scatter<'a>(
    code: &'a Code,
    args: &[Value<'a>],
    axes: &[Indexing],
    combine: impl Fn(&[Value<'a>]) -> Scalar<'a>,
) -> Value<'a> {
    let (start, updates) = (args[0].tensor(), &args[1]);
    let state = vec![Value::Tensor(start.clone())];
    let end = code.for_each_point(updates.shape(), state, &|point, state| {
        let (mut indices, mut place, mut tests) = (args[2..].iter(), Vec::new(), Vec::new());
        for (axis, &extent) in axes.iter().zip(&start.ty.shape) {
            let index = axis.indexed.then(|| indices.next()).flatten();
            let index = index.map(|all| all.get(point).cast("index_cast", Type::Index));
            let at = sum(code, index, axis.along.map(|along| point[along]));
            // Read without a sign, a place that is negative or has wrapped is too large.
            let test = axis.indexed.then(|| at.zip("arith.cmpi ult,", code.size(extent)));
            tests.extend(test.map(|test| Scalar { ty: Type::Of(DType::Bool), ..test }));
            place.push(at);
        }
        let update = || {
            let target = state[0].tensor();
            let new = combine(&[target.get(&place), updates.get(point)].map(Value::Scalar));
            vec![Value::Tensor(target.set(&place, new))]
        };
        let Some(is_inside) = tests.into_iter().reduce(|a, b| a & b) else { return update() };
        let arm = |is_inside| if is_inside { update() } else { state.clone() };
        code.branch(is_inside, vec![state[0].twin()], arm)
    });
    end[0].tensor().value()
}

/// The sum of two terms of type `index`, each of which is 0 if it is absent.
fn sum<'a>(code: &'a Code, a: Option<Scalar<'a>>, b: Option<Scalar<'a>>) -> Scalar<'a> {
    a.into_iter().chain(b).reduce(|a, b| a + b).unwrap_or_else(|| code.index(0))
}
