//! Turns the user's values into operands that the IR accepts, by making every promotion and every
//! broadcast an explicit op. This is the only place that looks inside a [`Value`], so a value of
//! another trace can never reach the builder.

use itertools::Itertools;
use tfc_ir::{Diagnostic, Dim, Guard, Literal, Op, Relation};
use tfc_runtime::{DType, ErrorKind, Scalar, Tensor};

use super::Trace;
use crate::Value;
use crate::promote::{self, Strength};
use crate::value::Repr;

/// A value of the function under construction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub value: tfc_ir::Value,
    pub strength: Strength,
}

impl Node {
    pub fn strong(value: tfc_ir::Value) -> Self {
        Self { value, strength: Strength::Strong }
    }
}

/// A [`Value`] that is known to be usable in this trace.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    /// A Rust number, which becomes a constant once its dtype is settled.
    Literal(Scalar),
    Node(Node),
}

impl Trace {
    /// Checks that `value` belongs here.
    pub fn operand(&self, value: Value) -> Result<Operand, Diagnostic> {
        let message = match value.0 {
            Repr::Literal(scalar) => return Ok(Operand::Literal(scalar)),
            Repr::Traced(id, node) if id == self.id => return Ok(Operand::Node(node)),
            Repr::Traced(..) => "a value of another trace is used here: a value lives only in the \
                closure that made it, so pass it as an argument or use `Jit::inline`"
                .to_owned(),
            Repr::Invalid(made) => {
                format!("the value made at {made} is invalid: its trace had ended or failed")
            }
        };
        Err(Diagnostic::new(ErrorKind::Trace, message))
    }

    /// `value` in its own dtype.
    pub fn node(&mut self, value: Value) -> Result<Node, Diagnostic> {
        let (dtype, strength) = self.dtype(value)?;
        Ok(Node { value: self.converted(value, dtype)?, strength })
    }

    pub fn dtype(&self, value: Value) -> Result<(DType, Strength), Diagnostic> {
        Ok(match self.operand(value)? {
            Operand::Literal(scalar) => (promote::scalar_dtype(scalar), Strength::Weak),
            Operand::Node(node) => (self.builder.ty(node.value).dtype, node.strength),
        })
    }

    pub fn shape(&self, value: Value) -> Result<Vec<Dim>, Diagnostic> {
        Ok(match self.operand(value)? {
            Operand::Literal(_) => Vec::new(),
            Operand::Node(node) => self.builder.ty(node.value).shape.clone(),
        })
    }

    /// The dtype in which `values` meet.
    pub fn common_dtype(&self, values: &[Value]) -> Result<(DType, Strength), Diagnostic> {
        let dtypes: Vec<_> = values.iter().map(|&value| self.dtype(value)).try_collect()?;
        promote::common(&dtypes).ok_or_else(|| Diagnostic::shape("there is no operand"))
    }

    /// `value` as a tensor of `dtype`.
    pub fn converted(&mut self, value: Value, dtype: DType) -> Result<tfc_ir::Value, Diagnostic> {
        match self.operand(value)? {
            Operand::Node(node) => self.convert(node.value, dtype),
            Operand::Literal(scalar) if promote::overflows(scalar, dtype) => {
                let number = scalar_tensor(scalar, promote::scalar_dtype(scalar))?;
                let message = format!("the integer {number} is out of range for {dtype}");
                Err(Diagnostic::new(ErrorKind::Type, message))
            }
            Operand::Literal(scalar) => {
                self.builder.push(Op::Constant(Literal(scalar_tensor(scalar, dtype)?)), &[])
            }
        }
    }

    /// Converts `value` if need be. Messages go on calling it by its name.
    pub fn convert(
        &mut self,
        value: tfc_ir::Value,
        dtype: DType,
    ) -> Result<tfc_ir::Value, Diagnostic> {
        if self.builder.ty(value).dtype == dtype {
            return Ok(value);
        }
        let converted = self.builder.push(Op::Convert(dtype), &[value])?;
        if let Some(name) = self.builder.function().value_name(value).map(str::to_owned) {
            self.builder.suggest_name(converted, &name);
        }
        Ok(converted)
    }

    /// Records the elementwise `op` on `args`, broadcast to one shape.
    pub fn elementwise(
        &mut self,
        op: Op,
        args: &[tfc_ir::Value],
    ) -> Result<tfc_ir::Value, Diagnostic> {
        let shape = self.common_shape(op.name(), args)?;
        let args: Vec<_> = args.iter().map(|&arg| self.broadcast(arg, &shape)).try_collect()?;
        self.builder.push(op, &args)
    }

    /// Lines up the axes of `value` with the last of `shape`, and repeats it to fill that.
    pub fn broadcast(
        &mut self,
        value: tfc_ir::Value,
        shape: &[Dim],
    ) -> Result<tfc_ir::Value, Diagnostic> {
        let ty = self.builder.ty(value);
        if ty.shape == shape {
            return Ok(value);
        }
        let Some(first) = shape.len().checked_sub(ty.rank()) else {
            let shape = shape.iter().format(", ");
            return Err(Diagnostic::shape(format!("cannot broadcast {ty} to [{shape}]")));
        };
        let axes = (first..shape.len()).collect();
        self.builder.push(Op::Broadcast { shape: shape.to_vec(), axes }, &[value])
    }

    /// Requires that two axes, each of one of `args`, have the same extent. Neither stretches.
    pub fn require_equal(
        &mut self,
        op: &str,
        args: &[tfc_ir::Value],
        axes: [(usize, usize); 2],
    ) -> Result<(), Diagnostic> {
        let [lhs, rhs] = axes.map(|(position, axis)| self.builder.ty(args[position]).shape[axis]);
        if lhs == rhs {
            return Ok(());
        }
        let [left, right] = axes.map(|(position, axis)| {
            let (ty, name) = (self.builder.ty(args[position]), self.name(args[position], position));
            format!("axis {axis} of {name} ({ty})")
        });
        let message = format!("{op}: {left} is {{lhs}}, {right} is {{rhs}}");
        self.builder.guard(Guard::new(Relation::equal(lhs, rhs), message))
    }

    /// What messages call `value`, which is the operand at `position`.
    pub fn name(&self, value: tfc_ir::Value, position: usize) -> String {
        let name = self.builder.function().value_name(value);
        name.map_or_else(|| format!("operand {position}"), str::to_owned)
    }

    /// The shape that `args` broadcast to. Only an extent that is known to be 1 stretches.
    fn common_shape(&mut self, op: &str, args: &[tfc_ir::Value]) -> Result<Vec<Dim>, Diagnostic> {
        let rank = args.iter().map(|&arg| self.builder.ty(arg).rank()).max().unwrap_or(0);
        let mut shape = vec![Dim::ONE; rank];
        let mut sources = vec![None; rank];
        for (position, &arg) in args.iter().enumerate() {
            let extents = self.builder.ty(arg).shape.clone();
            for (axis, &extent) in extents.iter().enumerate().filter(|(_, e)| **e != Dim::ONE) {
                let to = rank - extents.len() + axis;
                let source = *sources[to].get_or_insert((position, axis));
                self.require_equal(op, args, [source, (position, axis)])?;
                // Of two extents that the guard makes equal, a constant says more.
                if shape[to] == Dim::ONE || extent.as_constant().is_some() {
                    shape[to] = extent;
                }
            }
        }
        Ok(shape)
    }
}

fn scalar_tensor(scalar: Scalar, dtype: DType) -> Result<Tensor, Diagnostic> {
    Tensor::from_scalars(dtype, [], [scalar])
        .map_err(|error| Diagnostic::new(error.kind(), error.to_string()))
}
