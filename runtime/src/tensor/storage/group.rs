//! Groups: tensors that are held together, so that one borrow covers them all.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Allocation, Reason, StorageError, View};
use crate::{Element, Tensor};

/// Names a view in a [`Group`]. No two views in a process get the same one, so it stays valid when
/// groups merge, and is refused by a group that does not hold its view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ViewId(u64);

/// Views, and the allocations that they keep alive. No method copies an element, and one that fails
/// leaves the group as it was.
///
/// Each view is a [`Tensor`], and any number may be read at once. A clone of one, or a slice, is a
/// view outside the group: its allocation cannot be written until it is dropped or joins the group.
#[derive(Debug, Default)]
pub struct Group {
    views: BTreeMap<ViewId, Tensor>,
}

/// Adding views.
impl Group {
    /// A group with no views.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `tensor` one of the group's views.
    pub fn join(&mut self, tensor: Tensor) -> ViewId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = ViewId(NEXT.fetch_add(1, Ordering::Relaxed));
        self.views.insert(id, tensor);
        id
    }

    /// Takes over `allocation`, with its first view.
    pub fn adopt(
        &mut self,
        allocation: Allocation,
        view: &View,
    ) -> Result<ViewId, StorageError<Allocation>> {
        Ok(self.join(Tensor::from_allocation(allocation, view)?))
    }

    /// Adds [another view](Tensor::view) of the allocation that `id` views.
    pub fn view(&mut self, id: ViewId, view: &View) -> Result<ViewId, StorageError> {
        Ok(self.join(self.get(id)?.view(view)?))
    }

    /// Takes over all views of `other`, which keep their ids.
    pub fn merge(&mut self, other: Group) {
        self.views.extend(other.views);
    }
}

/// Reading views.
impl Group {
    /// Borrows a view.
    pub fn get(&self, id: ViewId) -> Result<&Tensor, StorageError> {
        self.views.get(&id).ok_or_else(unknown_view)
    }

    /// Borrows a view in order to replace it, or as an output of `call_into`.
    pub fn get_mut(&mut self, id: ViewId) -> Result<&mut Tensor, StorageError> {
        self.views.get_mut(&id).ok_or_else(unknown_view)
    }

    /// Every view, the oldest id first.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (ViewId, &Tensor)> {
        self.views.iter().map(|(&id, tensor)| (id, tensor))
    }
}

/// Taking views out.
impl Group {
    /// Takes a view out, whether or not others share its allocation.
    pub fn remove(&mut self, id: ViewId) -> Result<Tensor, StorageError> {
        self.views.remove(&id).ok_or_else(unknown_view)
    }

    /// Takes a view out together with its allocation, which must have no other view.
    pub fn take(&mut self, id: ViewId) -> Result<Tensor, StorageError> {
        let tensor = self.get(id)?;
        if tensor.storage.views() > 1 {
            let view = View::of(tensor);
            let message = format!("cannot take {view}: another tensor views its memory");
            return Err(StorageError::new(Reason::Shared, message));
        }
        self.remove(id)
    }

    /// Takes a view out [as a `Vec`](Tensor::into_vec).
    pub fn take_vec<T: Element>(&mut self, id: ViewId) -> Result<Vec<T>, StorageError> {
        let taken = self.remove(id)?.into_vec();
        taken.map_err(|error| error.map(|tensor| drop(self.views.insert(id, tensor))))
    }
}

/// Joins each tensor in turn, so that [`Group::iter`] lists them in this order.
impl FromIterator<Tensor> for Group {
    fn from_iter<I: IntoIterator<Item = Tensor>>(tensors: I) -> Self {
        let mut group = Self::new();
        for tensor in tensors {
            group.join(tensor);
        }
        group
    }
}

fn unknown_view() -> StorageError {
    let message = "the group does not hold this view: it was taken out, or is another group's";
    StorageError::new(Reason::UnknownView, message.into())
}
