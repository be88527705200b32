//! A function table whose `launch` times each kernel, for profiles.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::abi::{Context, Functions, Launch};
use crate::loader;

/// For each kernel, by where it starts in the image, how often it was launched and for how long.
pub type Timings = HashMap<usize, (usize, Duration)>;

thread_local! {
    /// Only the thread that makes a call launches its kernels.
    static TIMINGS: RefCell<Timings> = RefCell::default();
}

/// Lends `call` a table like `functions`, and gives the times of what it launches through that.
pub(crate) fn record<T>(functions: &Functions, call: impl FnOnce(&Functions) -> T) -> (T, Timings) {
    let result = call(&Functions { launch: timed_launch, ..*functions });
    (result, TIMINGS.take())
}

/// # Safety
/// As for [`loader::launch`].
unsafe extern "C" fn timed_launch(context: *const Context, launch: *const Launch) {
    let start = Instant::now();
    // SAFETY: the caller passes the call's context and a whole launch.
    let kernel = unsafe {
        loader::launch(context, launch);
        (*launch).kernel as usize - (*context).image.addr()
    };
    let elapsed = start.elapsed();
    TIMINGS.with_borrow_mut(|timings| {
        let (runs, time) = timings.entry(kernel).or_default();
        *runs += 1;
        *time += elapsed;
    });
}
