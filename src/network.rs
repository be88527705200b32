//! Tensor networks as a source of programs.

use crate::{Program, Result, Semiring, Spec};

/// A tensor network in cotengra's JSON format.
///
/// The file has `inputs`, `output` and `size_dict`, whose labels are strings or integers. It may
/// have a `dtype`, a `path` in opt_einsum's format, and `sliced` labels, which never change the
/// result. Other keys are ignored. The operands are called `operand0`, `operand1` and so on.
#[derive(Clone, Debug)]
pub struct Network(tfc_frontend::Network);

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

    /// The program over row-major operands of the network's dtype, or of `f64` if it has none.
    pub fn program(&self) -> Result<Program> {
        Ok(Program::new(self.0.function()?))
    }

    /// The program over these operands. They must have the network's sizes, and its dtype if it has
    /// one; if not, they are promoted together.
    pub fn program_for(&self, operands: &[Spec]) -> Result<Program> {
        Ok(Program::new(self.0.function_for(operands)?))
    }
}
