//! Captured tensors that can be replaced. A binding's dtype, shape and layout never change, so
//! code that was compiled against it stays valid.

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use tfc_ir::TensorType;
use tfc_runtime::{Error, ErrorKind, Result, Tensor};

/// A tensor that traced functions capture, and that can be replaced without compiling them again.
///
/// Use `&binding` wherever an operand is expected. Clones refer to the same tensor.
#[derive(Clone)]
pub struct Binding(Arc<Shared>);

struct Shared {
    name: String,
    tensor: RwLock<Arc<Tensor>>,
}

impl Binding {
    /// Binds `tensor`, or a row-major copy if it is strided. The `name` is that of its parameter in
    /// programs and messages.
    pub fn new(name: impl Into<String>, tensor: Tensor) -> Result<Self> {
        Ok(Self::in_place(name, tensor.to_contiguous()?))
    }

    /// Binds `tensor` with the strides that it has, for a binding that will never be replaced.
    pub(crate) fn in_place(name: impl Into<String>, tensor: Tensor) -> Self {
        Self(Arc::new(Shared { name: name.into(), tensor: RwLock::new(Arc::new(tensor)) }))
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The tensor that the next call will read.
    pub fn get(&self) -> Tensor {
        Tensor::clone(&bound_tensor(self))
    }

    /// Makes calls that start from now on read `tensor`, which must have the dtype and shape of the
    /// old one.
    pub fn replace(&self, tensor: Tensor) -> Result<()> {
        let tensor = tensor.to_contiguous()?;
        let mut bound = self.0.tensor.write().unwrap_or_else(PoisonError::into_inner);
        let (old, new) = (TensorType::of(&bound), TensorType::of(&tensor));
        if old != new {
            let kind = if old.dtype == new.dtype { ErrorKind::Shape } else { ErrorKind::Type };
            let message = format!("{} is bound as {old}, and cannot become {new}", self.name());
            return Err(Error::new(kind, message));
        }
        *bound = Arc::new(tensor);
        Ok(())
    }

    /// A number that only the clones of this binding share, for as long as one of them lives.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// [`Binding::get`] without the allocation that cloning a tensor of high rank takes.
pub fn bound_tensor(binding: &Binding) -> Arc<Tensor> {
    Arc::clone(&binding.0.tensor.read().unwrap_or_else(PoisonError::into_inner))
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Binding({}: {})", self.name(), TensorType::of(&self.get()))
    }
}
