//! Descriptions of tensors that have no elements yet.
//!
//! A spec has strides only if it was made from a tensor that is not contiguous, so strides always
//! come with a static shape.

use std::fmt;

use itertools::Itertools;
use tfc_ir::{Builder, Diagnostic, Dim, TensorType};
use tfc_runtime::{DType, Tensor};

use crate::tree::for_tuples;

/// All that the compiler needs to know of a tensor: its dtype, its shape and its layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spec {
    ty: TensorType,
    strides: Option<Vec<isize>>,
}

impl Spec {
    /// A row-major tensor. Extents made with [`Dim::named`] stay symbolic.
    pub fn new(dtype: DType, shape: impl IntoShape) -> Self {
        Self { ty: TensorType::new(dtype, shape.into_shape()), strides: None }
    }

    /// The dtype, shape and strides of `tensor`.
    pub fn of(tensor: &Tensor) -> Self {
        let strides = (!tensor.is_contiguous()).then(|| tensor.strides().to_vec());
        Self { ty: TensorType::of(tensor), strides }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[Dim] {
        &self.ty.shape
    }

    /// The strides in elements, unless the layout is row-major.
    pub fn strides(&self) -> Option<&[isize]> {
        self.strides.as_deref()
    }

    /// Adds a parameter that this describes.
    pub(crate) fn declare(
        &self,
        builder: &mut Builder,
        name: &str,
    ) -> Result<tfc_ir::Value, Diagnostic> {
        builder.strided_param(name, self.ty.clone(), self.strides.clone())
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty)?;
        self.strides.iter().try_for_each(|s| write!(f, " with strides [{}]", s.iter().format(", ")))
    }
}

/// A shape: an array, a slice or a `Vec` of integers or of [`Dim`]s, or a tuple that mixes them.
pub trait IntoShape {
    /// The extent of each axis.
    fn into_shape(self) -> Vec<Dim>;
}

impl<D: Into<Dim> + Copy> IntoShape for &[D] {
    fn into_shape(self) -> Vec<Dim> {
        self.iter().map(|&extent| extent.into()).collect()
    }
}

impl<D: Into<Dim> + Copy, const N: usize> IntoShape for [D; N] {
    fn into_shape(self) -> Vec<Dim> {
        self[..].into_shape()
    }
}

impl<D: Into<Dim> + Copy> IntoShape for Vec<D> {
    fn into_shape(self) -> Vec<Dim> {
        self[..].into_shape()
    }
}

impl IntoShape for () {
    fn into_shape(self) -> Vec<Dim> {
        Vec::new()
    }
}

macro_rules! tuple_shape {
    ($(($i:tt $D:ident $_unused:ident))*) => {
        impl<$($D: Into<Dim>),*> IntoShape for ($($D,)*) {
            fn into_shape(self) -> Vec<Dim> {
                vec![$(self.$i.into()),*]
            }
        }
    };
}
for_tuples!(tuple_shape);
