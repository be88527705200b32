//! Internal to tfc: the tracer and the importers.
//!
//! Everything here ends in a [`tfc_ir::Function`]. This is the only crate that knows NumPy's rules
//! for broadcasting and promotion, which it spells out as explicit ops. The types that traced code
//! handles, such as [`Value`] and [`Tree`], are public through the `tfc` library.

mod arguments;
mod binding;
pub mod contraction;
pub mod guard;
mod network;
mod promote;
pub mod redeclare;
mod spec;
mod trace;
mod tree;
mod value;

pub use arguments::{Arguments, Flatten, Params, Part, Static, StaticValue};
pub use binding::{Binding, bound_tensor};
pub use network::Network;
pub use promote::scalar_dtype;
pub use spec::{IntoShape, Spec};
pub use trace::{Input, Traced, parameter_name, trace};
pub use tree::{Path, Tree};
pub use value::{Axes, Einsum, Value, einsum};
