//! The closed set of ops, with the type rule of each and the guards that it needs.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};
use tfc_runtime::{DType, ErrorKind, Tensor};

use crate::einsum::number_path;
use crate::{
    BinaryOp, Combiner, CompareOp, Diagnostic, Dim, DimComparison, EinsumSpec, Guard, Order,
    Permutation, Relation, TensorType, UnaryOp,
};

/// What an instruction computes. Every op is pure and total.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A tensor that is part of the program.
    Constant(Literal),
    /// The value of a size, as an `i64` scalar.
    Size(Dim),
    /// An `i64` tensor of this shape in which each element is its index along `axis`.
    Iota {
        /// The shape of the result.
        shape: Vec<Dim>,
        /// The axis that counts.
        axis: usize,
    },
    /// An elementwise op with one operand.
    Unary(UnaryOp),
    /// An elementwise op with two operands.
    Binary(BinaryOp),
    /// An elementwise comparison.
    Compare(CompareOp),
    /// The second operand where the first is true, and the third elsewhere.
    Select,
    /// Converts each element as [`tfc_runtime::Scalar::cast`] does.
    Convert(DType),
    /// The same elements in row-major order, under this shape.
    Reshape(Vec<Dim>),
    /// Reorders the axes.
    Transpose(Permutation),
    /// Repeats the operand along new axes, and along axes known to have extent 1.
    Broadcast {
        /// The shape of the result.
        shape: Vec<Dim>,
        /// For each axis of the operand, the axis of the result that it becomes; ascending.
        axes: Vec<usize>,
    },
    /// Combines the elements along some axes, which the result lacks.
    Reduce {
        /// How elements combine.
        combiner: Combiner,
        /// The axes to remove; ascending.
        axes: Vec<usize>,
    },
    /// A sum of products over operands of one dtype. For bool it is an or of ands.
    Einsum {
        /// The labels of the operands and the result.
        spec: EinsumSpec,
        /// How the operands are to be joined.
        order: Order,
    },
}

/// The value of a constant. Literals are equal when their bits are.
#[derive(Clone, Debug)]
pub struct Literal(pub Tensor);

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.0.identical(&other.0)
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        /// Enough elements to tell most literals apart without reading large ones.
        const SAMPLE: usize = 16;
        let dtype = self.0.dtype();
        (dtype, self.0.shape()).hash(state);
        self.0.scalars().take(SAMPLE).for_each(|scalar| scalar.to_bits(dtype).hash(state));
    }
}

/// An operand as a type rule sees it.
pub(crate) struct Operand<'a> {
    /// What messages call it.
    pub name: Cow<'a, str>,
    pub ty: &'a TensorType,
}

impl Op {
    /// The name in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Constant(_) => "constant",
            Self::Size(_) => "size",
            Self::Iota { .. } => "iota",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Compare(op) => op.name(),
            Self::Select => "select",
            Self::Convert(_) => "convert",
            Self::Reshape(_) => "reshape",
            Self::Transpose(_) => "transpose",
            Self::Broadcast { .. } => "broadcast",
            Self::Reduce { .. } => "reduce",
            Self::Einsum { .. } => "einsum",
        }
    }

    /// The number of operands.
    pub fn arity(&self) -> usize {
        match self {
            Self::Constant(_) | Self::Size(_) | Self::Iota { .. } => 0,
            Self::Unary(_) | Self::Convert(_) | Self::Reduce { .. } => 1,
            Self::Reshape(_) | Self::Transpose(_) | Self::Broadcast { .. } => 1,
            Self::Binary(_) | Self::Compare(_) => 2,
            Self::Select => 3,
            Self::Einsum { spec, .. } => spec.inputs().len(),
        }
    }

    /// The sizes that the op itself holds, apart from those of its operands.
    pub fn dims(&self) -> &[Dim] {
        match self {
            Self::Size(dim) => std::slice::from_ref(dim),
            Self::Iota { shape, .. } | Self::Reshape(shape) | Self::Broadcast { shape, .. } => {
                shape
            }
            _ => &[],
        }
    }

    /// The same op with each of its [`dims`](Self::dims) replaced.
    pub fn map_dims(mut self, mut replace: impl FnMut(Dim) -> Dim) -> Self {
        match &mut self {
            Self::Size(dim) => *dim = replace(*dim),
            Self::Iota { shape, .. } | Self::Reshape(shape) | Self::Broadcast { shape, .. } => {
                shape.iter_mut().for_each(|dim| *dim = replace(*dim));
            }
            _ => {}
        }
        self
    }

    /// The types of the results. Adds what the sizes must satisfy to `guards`.
    pub(crate) fn infer(
        &self,
        operands: &[Operand],
        guards: &mut Vec<Guard>,
    ) -> Result<SmallVec<[TensorType; 1]>, Diagnostic> {
        if operands.len() != self.arity() {
            let (name, arity, given) = (self.name(), self.arity(), operands.len());
            let noun = if arity == 1 { "operand" } else { "operands" };
            return Err(Diagnostic::shape(format!("{name} takes {arity} {noun}, but has {given}")));
        }
        let mut rule = Rule { name: self.name(), operands, guards };
        let dtype = rule.dtype(self)?;
        Ok(smallvec![TensorType { dtype, shape: rule.shape(self)? }])
    }
}

/// The type rule of one instruction, which has the right number of operands.
struct Rule<'a> {
    name: &'static str,
    operands: &'a [Operand<'a>],
    guards: &'a mut Vec<Guard>,
}

impl Rule<'_> {
    fn dtype(&self, op: &Op) -> Result<DType, Diagnostic> {
        let all = self.operands;
        match op {
            Op::Constant(literal) => Ok(literal.0.dtype()),
            Op::Size(_) | Op::Iota { .. } => Ok(DType::I64),
            Op::Convert(dtype) => Ok(*dtype),
            Op::Unary(op) => Ok(op.result(self.common_dtype(all, |dtype| op.accepts(dtype))?)),
            Op::Binary(op) => self.common_dtype(all, |dtype| op.accepts(dtype)),
            Op::Compare(op) => {
                self.common_dtype(all, |dtype| op.accepts(dtype)).and(Ok(DType::Bool))
            }
            Op::Reduce { combiner, .. } => self.common_dtype(all, |dtype| combiner.accepts(dtype)),
            Op::Select if all[0].ty.dtype != DType::Bool => Err(Diagnostic::new(
                ErrorKind::Type,
                format!("select needs a bool condition, but {} is {}", all[0].name, all[0].ty),
            )),
            Op::Select => self.common_dtype(&all[1..], |_| true),
            Op::Reshape(_) | Op::Transpose(_) | Op::Broadcast { .. } | Op::Einsum { .. } => {
                self.common_dtype(all, |_| true)
            }
        }
    }

    fn common_dtype(
        &self,
        operands: &[Operand],
        accepts: impl Fn(DType) -> bool,
    ) -> Result<DType, Diagnostic> {
        let (op, first) = (self.name, &operands[0]);
        let dtype = first.ty.dtype;
        let message = match operands.iter().find(|other| other.ty.dtype != dtype) {
            Some(other) => format!(
                "{op} needs operands of one dtype, but {} is {} and {} is {}",
                first.name, first.ty, other.name, other.ty
            ),
            None if accepts(dtype) => return Ok(dtype),
            None => format!("{op} is not defined on {dtype}: {} is {}", first.name, first.ty),
        };
        Err(Diagnostic::new(ErrorKind::Type, message))
    }

    fn shape(&mut self, op: &Op) -> Result<Vec<Dim>, Diagnostic> {
        match op {
            Op::Constant(literal) => Ok(TensorType::of(&literal.0).shape),
            Op::Size(_) => Ok(Vec::new()),
            Op::Iota { shape, axis } => {
                self.check_axes(&[*axis], shape.len())?;
                Ok(self.stated_shape(shape))
            }
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Convert(_) => {
                self.common_shape()
            }
            Op::Reshape(shape) => {
                let (result, operand) = (self.stated_shape(shape), &self.operands[0]);
                let count = Relation::equal(operand.ty.elements(), shape.iter().copied().product());
                let (name, shape) = (&operand.name, shape.iter().format(", "));
                let message =
                    format!("reshape: {name} has {{lhs}} elements, shape [{shape}] has {{rhs}}");
                self.guards.push(Guard::new(count, message));
                Ok(result)
            }
            Op::Transpose(permutation) => {
                self.check_rank(permutation.axes().len())?;
                Ok(permutation.apply(&self.operands[0].ty.shape))
            }
            Op::Broadcast { shape, axes } => self.broadcast(shape, axes),
            Op::Reduce { axes, .. } => {
                let shape = &self.operands[0].ty.shape;
                self.check_axes(axes, shape.len())?;
                Ok((0..shape.len()).filter(|axis| !axes.contains(axis)).map(|a| shape[a]).collect())
            }
            Op::Einsum { spec, order } => {
                if let Order::Path(path) = order {
                    number_path(path, self.operands.len())?;
                }
                spec.infer(self.operands, self.guards)
            }
        }
    }

    fn common_shape(&mut self) -> Result<Vec<Dim>, Diagnostic> {
        let (op, first) = (self.name, &self.operands[0]);
        for other in &self.operands[1..] {
            if other.ty.rank() != first.ty.rank() {
                return Err(Diagnostic::shape(format!(
                    "{op} needs operands of one shape, but {} is {} and {} is {}",
                    first.name, first.ty, other.name, other.ty
                )));
            }
            for (axis, (&left, &right)) in first.ty.shape.iter().zip(&other.ty.shape).enumerate() {
                if left != right {
                    let (a, b) = (&first.name, &other.name);
                    let message = format!(
                        "{op}: axis {axis} of {a} is {{lhs}}, axis {axis} of {b} is {{rhs}}"
                    );
                    self.guards.push(Guard::new(Relation::equal(left, right), message));
                }
            }
        }
        Ok(first.ty.shape.clone())
    }

    fn broadcast(&mut self, shape: &[Dim], axes: &[usize]) -> Result<Vec<Dim>, Diagnostic> {
        self.check_rank(axes.len())?;
        self.check_axes(axes, shape.len())?;
        let operand = &self.operands[0];
        for (from, (&extent, &to)) in operand.ty.shape.iter().zip(axes).enumerate() {
            if extent != Dim::ONE && extent != shape[to] {
                let name = &operand.name;
                let message = format!(
                    "broadcast: axis {from} of {name} is {{lhs}}, axis {to} of the result is {{rhs}}"
                );
                self.guards.push(Guard::new(Relation::equal(extent, shape[to]), message));
            }
        }
        Ok(self.stated_shape(shape))
    }

    /// A shape that the op states, whose extents must not be negative.
    fn stated_shape(&mut self, shape: &[Dim]) -> Vec<Dim> {
        for (axis, &rhs) in shape.iter().enumerate().filter(|(_, dim)| !dim.is_non_negative()) {
            let relation = Relation { lhs: Dim::ZERO, comparison: DimComparison::Le, rhs };
            let message = format!("{}: axis {axis} of the result has extent {{rhs}}", self.name);
            self.guards.push(Guard::new(relation, message));
        }
        shape.to_vec()
    }

    fn check_rank(&self, listed: usize) -> Result<(), Diagnostic> {
        let (op, Operand { name, ty }) = (self.name, &self.operands[0]);
        match listed == ty.rank() {
            true => Ok(()),
            false => {
                Err(Diagnostic::shape(format!("{op} lists {listed} axes, but {name} is {ty}")))
            }
        }
    }

    fn check_axes(&self, axes: &[usize], rank: usize) -> Result<(), Diagnostic> {
        let op = self.name;
        if let Some(axis) = axes.iter().find(|&&axis| axis >= rank) {
            return Err(Diagnostic::shape(format!(
                "{op}: axis {axis} is out of range for rank {rank}"
            )));
        }
        if !axes.is_sorted_by(|a, b| a < b) {
            let axes = axes.iter().format(", ");
            return Err(Diagnostic::shape(format!("{op}: the axes [{axes}] must be ascending")));
        }
        Ok(())
    }
}
