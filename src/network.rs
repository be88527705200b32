//! Tensor networks as a source of programs.

use std::io::Write;
use std::path::Path;

use crate::{Options, Plan, Program, Result, Semiring, Spec};

/// A tensor network in cotengra's JSON format.
///
/// The file has `inputs`, `output` and `size_dict`, whose labels are strings or integers. It may
/// have a `dtype`, a `path` in opt_einsum's format, and `sliced` labels, which never change the
/// result. Other keys are ignored. The operands are called `operand0`, `operand1` and so on.
#[derive(Clone, Debug)]
pub struct Network(pub(crate) tfc_frontend::Network);

impl Network {
    /// Reads a network, and checks its labels, sizes and path.
    pub fn from_json(json: &str) -> Result<Self> {
        Ok(Self(tfc_frontend::Network::parse(json)?))
    }

    /// The same network with other operations for the sum and the product, as in
    /// [`Einsum::semiring`](crate::Einsum::semiring).
    #[must_use]
    pub fn with_semiring(self, semiring: Semiring) -> Self {
        Self(self.0.with_semiring(semiring))
    }

    /// Orders the network as compiling it under `options` would, but generates no code, so it may
    /// be far too large to run. A memory limit is met by slicing labels.
    pub fn plan(&self, options: &Options) -> Result<Plan> {
        Plan::of(self, options)
    }

    /// The JSON of the network, with every key that it was read with. A semiring is not among them.
    pub fn to_json(&self) -> String {
        serde_json::Value::from(self.0.json().clone()).to_string()
    }

    /// Writes [`to_json`](Self::to_json). On failure, a file that was at `path` stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        tfc_runtime::file::write_atomically(path, |file| writeln!(file, "{}", self.to_json()))
    }

    /// The program over row-major operands of the network's dtype, or of `f64` if it has none.
    pub fn program(&self) -> Result<Program> {
        Ok(Program::new(self.0.function()?).slicing(self.0.sliced()))
    }

    /// The program over these operands. They must have the network's sizes, and its dtype if it has
    /// one; if not, they are promoted together.
    pub fn program_for(&self, operands: &[Spec]) -> Result<Program> {
        Ok(Program::new(self.0.function_for(operands)?).slicing(self.0.sliced()))
    }
}
