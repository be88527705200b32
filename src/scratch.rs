//! Memory that each thread reuses from call to call, so that a repeated call allocates nothing.
//!
//! Whatever is in use has been taken out of its thread-local, so calls may nest and may panic.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, LazyLock};
use std::thread::LocalKey;

use tfc_frontend::scalar_dtype;

use crate::{Element, Result, Scalar, Tensor};

thread_local! {
    static SCALARS: RefCell<Vec<Tensor>> = const { RefCell::new(Vec::new()) };
}

/// An empty `Vec` that is kept for its capacity.
pub(crate) type Spare<T> = Cell<Vec<T>>;

/// Lends `work` an empty `Vec` with the memory of `spare`, whose items differ only in a lifetime.
#[inline]
pub(crate) fn with_vec<T, Kept, R>(
    spare: &'static LocalKey<Spare<Kept>>,
    work: impl FnOnce(&mut Vec<T>) -> R,
) -> R {
    let mut items = emptied(spare.take());
    let result = work(&mut items);
    spare.with(|spare| spare.set(emptied(items)));
    result
}

/// Collecting from a `Vec` reuses its memory for items of the same size and alignment.
#[inline]
fn emptied<T, U>(mut items: Vec<T>) -> Vec<U> {
    items.clear();
    items.into_iter().map(|_| unreachable!("no item is left")).collect()
}

/// An input of one call.
pub(crate) enum Held<'a> {
    Lent(&'a Tensor),
    Bound(Arc<Tensor>),
    Size(Tensor),
    Scalar(ScalarSlot),
}

impl Held<'_> {
    /// The empty tensor that passes `size`.
    pub fn size(size: usize) -> Result<Self> {
        static EMPTY: LazyLock<Result<Tensor>> =
            LazyLock::new(|| Tensor::from_vec(Vec::<bool>::new(), [0]));
        EMPTY.as_ref().map_err(Clone::clone)?.broadcast_to([size, 0]).map(Self::Size)
    }

    /// The tensor of rank 0 that passes a weak scalar.
    pub fn scalar(scalar: Scalar) -> Self {
        let dtype = scalar_dtype(scalar);
        let spare = SCALARS.with_borrow_mut(|spares| {
            spares.iter().rposition(|spare| spare.dtype() == dtype).map(|i| spares.swap_remove(i))
        });
        Self::Scalar(ScalarSlot(Some(match scalar {
            Scalar::Bool(x) => overwrite(spare, x),
            Scalar::Int(x) => overwrite(spare, x),
            Scalar::UInt(x) => overwrite(spare, x),
            Scalar::Float(x) => overwrite(spare, x),
            Scalar::Complex(x) => overwrite(spare, x),
        })))
    }
}

impl Borrow<Tensor> for Held<'_> {
    #[inline]
    fn borrow(&self) -> &Tensor {
        match self {
            Self::Lent(tensor) => tensor,
            Self::Bound(tensor) => tensor,
            Self::Size(tensor) => tensor,
            Self::Scalar(slot) => slot.0.as_ref().expect("only dropping empties a slot"),
        }
    }
}

/// A tensor of rank 0 that goes back to its thread's spares.
pub(crate) struct ScalarSlot(Option<Tensor>);

impl Drop for ScalarSlot {
    fn drop(&mut self) {
        SCALARS.with_borrow_mut(|spares| spares.extend(self.0.take()));
    }
}

/// A tensor that holds `value`: `spare`, unless a result still shares its memory.
fn overwrite<T: Element>(spare: Option<Tensor>, value: T) -> Tensor {
    let reused = spare.and_then(|mut tensor| {
        tensor.as_mut_slice()?.fill(value);
        Some(tensor)
    });
    reused.unwrap_or_else(|| Tensor::scalar(value))
}
