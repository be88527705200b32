//! Tensors, data files and the loader that runs code compiled by tfc.

#[cfg(target_endian = "big")]
compile_error!("tfc stores tensors little-endian, and supports only such targets");

mod dtype;
mod error;
pub mod pool;
mod scalar;
mod tensor;

pub use half::{bf16, f16};
pub use num_complex::Complex;

pub use crate::dtype::{DType, Kind};
pub use crate::error::{Error, ErrorKind, Result};
pub use crate::scalar::{Element, Scalar};
pub use crate::tensor::Tensor;
