//! Internal to tfc: the tensor IR, its text form and its reference interpreter.
//!
//! This crate also holds what the optimiser and the code generator both need: the [`Target`], the
//! [`cost`] model, and the kernel IR that one hands to the other. It does no I/O.

mod builder;
pub mod cost;
mod diagnostic;
mod dim;
pub mod einsum;
mod elementwise;
mod function;
mod guard;
pub mod interp;
pub mod kernel;
mod op;
mod target;
pub mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use diagnostic::{Diagnostic, Span};
pub use dim::{Dim, DimOp, DimStep, Symbol};
pub use einsum::{EinsumSpec, Label, Order};
pub use elementwise::{BinaryOp, Combiner, CompareOp, UnaryOp, accumulator};
pub use function::{Definition, Function, Inst, InstData, Param, Value};
pub use guard::{DimComparison, Guard, Relation};
pub use op::{Literal, Op};
pub use target::Target;
pub use types::{Permutation, TensorType};
pub use verify::verify;
