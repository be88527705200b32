//! Allocations, groups and writers. Miri can run these: it gets fewer cases, and maps no file.

mod allocations;
mod model;
mod overlap;
mod views;
mod writers;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use tfc_runtime::DType;
use tfc_runtime::storage::{Access, Allocation, Reason, StorageError, View};

/// A view as the tests understand it: by listing its elements.
#[derive(Clone, Debug)]
struct Plain {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
}

impl Plain {
    fn random(rng: &mut Rng, dtype: DType, longest_stride: isize, offset: usize) -> Self {
        let size = |rng: &mut Rng| if rng.u8(..30) == 0 { 0 } else { rng.usize(1..5) };
        let shape: Vec<_> = (0..rng.usize(..4)).map(|_| size(rng)).collect();
        let strides = shape.iter().map(|_| rng.isize(-longest_stride..=longest_stride)).collect();
        Self { dtype, shape, strides, offset }
    }

    fn view(&self) -> View {
        View::new(self.dtype, &self.shape).with_strides(&self.strides).with_offset(self.offset)
    }

    /// Where each byte of each element lies, in row-major order.
    fn bytes(&self) -> Vec<isize> {
        let size = self.dtype.size() as isize;
        let steps = self.strides.iter().map(|stride| stride * size);
        let axes = self.shape.iter().map(|&n| n as isize).zip(steps).chain([(size, 1)]);
        axes.fold(vec![self.offset as isize], |starts, (n, step)| {
            starts.iter().flat_map(|start| (0..n).map(move |i| start + i * step)).collect()
        })
    }

    fn byte_set(&self) -> BTreeSet<isize> {
        self.bytes().into_iter().collect()
    }

    fn overlaps_itself(&self) -> bool {
        self.byte_set().len() < self.bytes().len()
    }

    fn meets(&self, other: &Plain) -> bool {
        !self.byte_set().is_disjoint(&other.byte_set())
    }
}

/// Counts how often a buffer was released.
#[derive(Clone, Default)]
struct Releases(Arc<AtomicUsize>);

impl Releases {
    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    /// Gives up `elements` for their address, and a closure that frees them.
    fn lend<T: Send + 'static>(
        &self,
        mut elements: Vec<T>,
    ) -> (*mut u8, impl FnOnce() + Send + use<T>) {
        let count = self.0.clone();
        (elements.as_mut_ptr().cast(), move || {
            drop(elements);
            count.fetch_add(1, Ordering::Relaxed);
        })
    }

    fn allocation(&self, bytes: Vec<u8>, access: Access) -> Allocation {
        let len = bytes.len();
        let (start, release) = self.lend(bytes);
        // SAFETY: `release` owns the bytes, and nothing else knows of them.
        unsafe { Allocation::from_raw_parts(start, len, access, release) }
    }
}

/// Checks a refusal, and returns what it hands back.
#[track_caller]
fn refused<T: Debug, U>(result: Result<T, StorageError<U>>, reason: Reason, fragment: &str) -> U {
    let error = result.unwrap_err();
    assert_eq!(error.reason(), reason, "{error}");
    assert!(error.to_string().contains(fragment), "`{error}` lacks `{fragment}`");
    error.into_inner()
}
