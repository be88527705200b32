//! The C API of `tfc-runtime`. Its manual is `docs/c-api.md`, and cbindgen makes its header,
//! `include/tfcrt.h`, from these items and their comments.
//!
//! It checks all that can be checked of what C passes, and then makes the runtime's own calls.

#![expect(non_camel_case_types, reason = "the names are C's")]
#![expect(clippy::result_large_err, reason = "an error holds its message, so as not to allocate")]

mod call;
mod dlpack;
mod error;
mod function;
mod overlap;
mod view;

pub use crate::call::*;
pub use crate::dlpack::*;
pub use crate::error::*;
pub use crate::function::*;
