//! Tensors, and the ops of the `tensor` dialect on them.

use std::fmt::{self, Display};

use itertools::Itertools;
use tfc_ir::{Cut, Dim, TensorType};

use super::code::{Code, Name, list};
use super::scalar::{Scalar, Type, literal};

/// A constant with more elements than this is written in hexadecimal.
const MAX_LISTED: usize = 256;

/// What a tensor of the program becomes. It prints as its name.
#[derive(Clone)]
pub enum Value<'a> {
    /// One of rank 0, so that counters, conditions and combiners are plain arithmetic.
    Scalar(Scalar<'a>),
    Tensor(Tensor<'a>),
}

/// A tensor in a function that is being written. It prints as its name.
#[derive(Clone)]
pub struct Tensor<'a> {
    pub code: &'a Code,
    pub name: Name,
    pub ty: TensorType,
}

impl Display for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

/// `tensor<?x3xf32>`
pub fn tensor_type(ty: &TensorType) -> String {
    let extent = |dim: &Dim| dim.as_usize().map_or("?x".into(), |extent| format!("{extent}x"));
    format!("tensor<{}{}>", ty.shape.iter().map(extent).join(""), Type::Of(ty.dtype))
}

/// Whether `ty` has no elements, whatever the sizes are.
pub fn is_empty(ty: &TensorType) -> bool {
    ty.shape.contains(&Dim::ZERO)
}

/// The cuts that keep all of `shape`.
pub fn whole(shape: &[Dim]) -> Vec<Cut> {
    shape.iter().map(|&extent| Cut { start: Dim::ZERO, step: 1, extent }).collect()
}

impl Code {
    /// Writes an op whose result has type `ty`, and whose text ends with that.
    pub fn tensor(&self, ty: &TensorType, op: impl Display) -> Tensor<'_> {
        let name = self.define(format_args!("{op} {}", tensor_type(ty)));
        Tensor { code: self, name, ty: ty.clone() }
    }

    /// A value that the caller will define.
    pub fn declare(&self, ty: &TensorType) -> Value<'_> {
        match ty.rank() {
            0 => Value::Scalar(Scalar { code: self, name: self.fresh(), ty: Type::Of(ty.dtype) }),
            _ => Value::Tensor(Tensor { code: self, name: self.fresh(), ty: ty.clone() }),
        }
    }

    /// A tensor whose elements are yet to be written.
    pub fn empty(&self, ty: &TensorType) -> Tensor<'_> {
        let dynamic = ty.shape.iter().filter(|extent| extent.as_usize().is_none());
        let sizes = list(dynamic.map(|&extent| self.size(extent)));
        self.tensor(ty, format_args!("tensor.empty({sizes}) :"))
    }

    /// A constant that has elements.
    pub fn literal(&self, tensor: &tfc_runtime::Tensor) -> Value<'_> {
        let (ty, dtype) = (TensorType::of(tensor), tensor.dtype());
        let is_repeated = |axis: usize| tensor.strides()[axis] == 0 || tensor.shape()[axis] == 1;
        let distinct = match (0..tensor.rank()).all(is_repeated) {
            true => (0..tensor.rank()).try_fold(tensor.clone(), |rest, _| rest.index(0, 0)),
            false => Ok(tensor.clone()),
        };
        let bytes = distinct.and_then(|distinct| distinct.to_bytes());
        let bytes = bytes.expect("a constant's bytes take less memory than its text");
        let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let mut elements = tensor.scalars().zip(bytes.chunks(dtype.size()).map(bits));
        if bytes.chunks(dtype.size()).all_equal() {
            let (value, bits) = elements.next().expect("the constant has an element");
            return self.stored(dtype, value, bits).spread(&ty.shape);
        }
        // MLIR's versions differ in how they pack bools.
        let text = if tensor.len() > MAX_LISTED && dtype != tfc_runtime::DType::Bool {
            let digits = bytes.iter().format_with("", |byte, f| f(&format_args!("{byte:02X}")));
            format!("\"0x{digits}\"")
        } else {
            let items = elements.map(|(value, bits)| literal(dtype, value, bits)).collect_vec();
            let rows = |items: Vec<String>, &extent| {
                items.chunks(extent).map(|row| format!("[{}]", list(row))).collect()
            };
            tensor.shape().iter().rfold(items, rows).concat()
        };
        Value::Tensor(self.tensor(&ty, format_args!("arith.constant dense<{text}> :")))
    }

    /// A size in a list that takes both numbers and values.
    fn mixed(&self, dim: Dim) -> String {
        dim.as_usize().map_or_else(|| self.size(dim).to_string(), |value| value.to_string())
    }

    /// `[offsets] [sizes] [strides]`, for cuts that go forwards.
    pub fn window(&self, cuts: &[Cut]) -> String {
        let starts = list(cuts.iter().map(|cut| self.mixed(cut.start)));
        let extents = list(cuts.iter().map(|cut| self.mixed(cut.extent)));
        format!("[{starts}] [{extents}] [{}]", list(cuts.iter().map(|cut| cut.step)))
    }
}

impl<'a> Scalar<'a> {
    /// A tensor of `shape` in which every element is this.
    pub fn fill(self, shape: &[Dim]) -> Tensor<'a> {
        let empty = self.code.empty(&TensorType::new(self.dtype(), shape.to_vec()));
        let op = format!("linalg.fill ins({self} : {}) outs({}) ->", self.ty, empty.typed());
        self.code.tensor(&empty.ty, op)
    }

    /// As [`fill`](Self::fill), but a scalar stays one.
    pub fn spread(self, shape: &[Dim]) -> Value<'a> {
        if shape.is_empty() { Value::Scalar(self) } else { Value::Tensor(self.fill(shape)) }
    }
}

impl<'a> Tensor<'a> {
    /// `%name : type`
    pub fn typed(&self) -> String {
        format!("{self} : {}", tensor_type(&self.ty))
    }

    pub fn value(self) -> Value<'a> {
        if self.ty.rank() == 0 { Value::Scalar(self.get(&[])) } else { Value::Tensor(self) }
    }

    /// The same tensor, whose extents are known to equal `shape`.
    pub fn with_shape(&self, shape: &[Dim]) -> Self {
        let ty = TensorType::new(self.ty.dtype, shape.to_vec());
        match tensor_type(&ty) == tensor_type(&self.ty) {
            true => Self { ty, ..*self },
            false => self.code.tensor(&ty, format_args!("tensor.cast {} to", self.typed())),
        }
    }

    pub fn get(&self, point: &[Scalar<'a>]) -> Scalar<'a> {
        let op = format!("tensor.extract {self}[{}] : {}", list(point), tensor_type(&self.ty));
        self.code.scalar(Type::Of(self.ty.dtype), op)
    }

    /// This tensor with `element` at `point`.
    pub fn set(&self, point: &[Scalar<'a>], element: Scalar<'a>) -> Self {
        let point = list(point);
        self.code.tensor(&self.ty, format_args!("tensor.insert {element} into {self}[{point}] :"))
    }

    /// The part in `window`, whose type is `ty`.
    pub fn slice(&self, window: &str, ty: &TensorType) -> Self {
        let whole = tensor_type(&self.ty);
        self.code.tensor(ty, format_args!("tensor.extract_slice {self}{window} : {whole} to"))
    }

    /// This tensor with `part` in `window`.
    pub fn with_slice(&self, window: &str, part: &Self) -> Self {
        if is_empty(&part.ty) {
            return self.clone();
        }
        let ty = tensor_type(&part.ty);
        let op = format!("tensor.insert_slice {part} into {self}{window} : {ty} into");
        self.code.tensor(&self.ty, op)
    }

    /// What lies at `index` of the first axis.
    pub fn row(&self, index: Scalar<'a>) -> Value<'a> {
        let ty = TensorType::new(self.ty.dtype, self.ty.shape[1..].to_vec());
        match ty.rank() {
            0 => Value::Scalar(self.get(&[index])),
            _ if is_empty(&ty) => Value::Tensor(self.code.empty(&ty)),
            _ => Value::Tensor(self.slice(&self.row_window(index), &ty)),
        }
    }

    /// This tensor with `row` at `index` of the first axis.
    pub fn with_row(&self, index: Scalar<'a>, row: &Value<'a>) -> Self {
        match row {
            Value::Scalar(element) => self.set(&[index], *element),
            Value::Tensor(row) => self.with_slice(&self.row_window(index), row),
        }
    }

    fn row_window(&self, index: Scalar<'a>) -> String {
        let inner = &self.ty.shape[1..];
        let extents = list(inner.iter().map(|&extent| self.code.mixed(extent)));
        let [zeros, ones] = [", 0", ", 1"].map(|item| item.repeat(inner.len()));
        format!("[{index}{zeros}] [1, {extents}] [1{ones}]")
    }
}

impl<'a> Value<'a> {
    pub fn name(&self) -> Name {
        match self {
            Self::Scalar(scalar) => scalar.name,
            Self::Tensor(tensor) => tensor.name,
        }
    }

    /// The type as MLIR writes it.
    pub fn ty(&self) -> String {
        match self {
            Self::Scalar(scalar) => scalar.ty.to_string(),
            Self::Tensor(tensor) => tensor_type(&tensor.ty),
        }
    }

    pub fn shape(&self) -> &[Dim] {
        match self {
            Self::Scalar(_) => &[],
            Self::Tensor(tensor) => &tensor.ty.shape,
        }
    }

    /// Another value of this type, which the caller will define.
    pub fn twin(&self) -> Self {
        match self {
            Self::Scalar(scalar) => Self::Scalar(Scalar { name: scalar.code.fresh(), ..*scalar }),
            Self::Tensor(tensor) => {
                Self::Tensor(Tensor { name: tensor.code.fresh(), ..tensor.clone() })
            }
        }
    }

    /// The element of a value of rank 0.
    pub fn scalar(&self) -> Scalar<'a> {
        self.get(&[])
    }

    pub fn tensor(&self) -> Tensor<'a> {
        match self {
            Self::Scalar(scalar) => {
                let ty = TensorType { dtype: scalar.dtype(), shape: Vec::new() };
                scalar.code.tensor(&ty, format_args!("tensor.from_elements {scalar} :"))
            }
            Self::Tensor(tensor) => tensor.clone(),
        }
    }

    pub fn get(&self, point: &[Scalar<'a>]) -> Scalar<'a> {
        match self {
            Self::Scalar(scalar) => *scalar,
            Self::Tensor(tensor) => tensor.get(point),
        }
    }

    /// The same value, whose extents are known to equal `shape`.
    pub fn with_shape(&self, shape: &[Dim]) -> Self {
        match self {
            Self::Scalar(_) => self.clone(),
            Self::Tensor(tensor) => Self::Tensor(tensor.with_shape(shape)),
        }
    }
}
