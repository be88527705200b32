//! A function table that times each kernel and extension op, for profiles.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::abi::{Context, Functions, Launch};
use crate::{extension, loader};

/// Something that has its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timed {
    /// The kernel that starts here in the image.
    Kernel(usize),
    /// The extension op at the site with this index.
    Extension(usize),
}

/// How often each has run, and for how long.
pub type Timings = HashMap<Timed, (usize, Duration)>;

thread_local! {
    /// Only the thread that makes a call launches its kernels.
    static TIMINGS: RefCell<Timings> = RefCell::default();
}

/// Lends `call` a table like `functions`, and gives the times of what it launches through that.
pub(crate) fn record<T>(functions: &Functions, call: impl FnOnce(&Functions) -> T) -> (T, Timings) {
    let result =
        call(&Functions { launch: timed_launch, extension: timed_extension, ..*functions });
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
    note(Timed::Kernel(kernel), start.elapsed());
}

/// # Safety
/// As for [`extension::enter`].
unsafe extern "C" fn timed_extension(
    context: *const Context,
    site: usize,
    words: *const usize,
) -> i64 {
    let start = Instant::now();
    // SAFETY: the caller meets the same demands.
    let status = unsafe { extension::enter(context, site, words) };
    note(Timed::Extension(site), start.elapsed());
    status
}

fn note(timed: Timed, elapsed: Duration) {
    TIMINGS.with_borrow_mut(|timings| {
        let (runs, time) = timings.entry(timed).or_default();
        *runs += 1;
        *time += elapsed;
    });
}
