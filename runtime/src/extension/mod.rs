//! Kernels written in Rust, which compiled code calls for the ops that tfc does not have.
//!
//! An artifact names each such op by its family and its payload, so a program that only runs
//! artifacts needs nothing but to [`register_kernel`] before it loads them.
//!
//! ```
//! use tfc_runtime::Result;
//! use tfc_runtime::extension::{Call, Kernel, View, ViewMut, register_kernel};
//!
//! struct Reverse;
//!
//! impl Kernel for Reverse {
//!     const FAMILY: &str = "example.reverse.v1";
//!
//!     fn from_payload(_: &[u8]) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn run(&self, operands: &[View], results: &mut [ViewMut], _: &Call) -> Result<()> {
//!         let reversed = results[0].as_mut_slice::<f64>()?;
//!         reversed.copy_from_slice(operands[0].as_slice()?);
//!         reversed.reverse();
//!         Ok(())
//!     }
//! }
//!
//! register_kernel::<Reverse>()?;
//! # Ok::<(), tfc_runtime::Error>(())
//! ```

mod call;
mod plans;
mod registry;
mod view;

pub use self::call::Call;
#[doc(hidden)]
pub use self::call::evaluate;
pub(crate) use self::call::{Extensions, Linked, enter};
pub use self::plans::{PlanStats, plan_stats, set_plan_capacity};
pub use self::registry::register_kernel;
#[doc(hidden)]
pub use self::registry::unregistered;
pub use self::view::{View, ViewMut};
use crate::{Error, ErrorKind, Result};

/// A family of ops, as far as running them goes. A value of the type is one op of the family.
pub trait Kernel: Sized + Send + Sync + 'static {
    /// The name, which ends in a version: `mycrate.sort.v1`. Raise the version when a payload or
    /// the meaning of an op changes, so that older text and artifacts are refused. Names that start
    /// with `tfc.` are reserved.
    const FAMILY: &'static str;

    /// All that tells this op from the others of its family. Two ops are equal, and hash alike,
    /// when these bytes are. Bytes that are text make a program easier to read.
    fn payload(&self) -> Vec<u8> {
        Vec::new()
    }

    /// The op that has this [`payload`](Self::payload). It may come from a file, so can be anything.
    fn from_payload(payload: &[u8]) -> Result<Self>;

    /// Writes every element of `results`. An error or a panic fails the call. An op that is always
    /// lowered to other ops need not have this.
    fn run(&self, operands: &[View], results: &mut [ViewMut], call: &Call) -> Result<()> {
        let _ = (operands, results, call);
        Err(Error::new(ErrorKind::Unsupported, "the op has neither a lowering nor a kernel"))
    }
}
