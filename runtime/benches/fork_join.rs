//! Times a run of short parallel loops on tfc's thread pool and on rayon's.

#[path = "../src/threads.rs"]
#[cfg_attr(test, allow(unused_imports, reason = "its tests do not run in a benchmark"))]
mod threads;

use std::hint::black_box;
use std::time::Instant;

use rayon::prelude::*;

const TASKS: usize = 16;
const LOOPS: u32 = 2000;

fn task(steps: u64) {
    black_box((0..steps).fold(1_u64, |x, step| (x ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
}

/// The microseconds of one loop, in the fastest of five runs.
fn time(one_loop: impl Fn()) -> f64 {
    let run = |_| {
        let start = Instant::now();
        (0..LOOPS).for_each(|_| one_loop());
        (start.elapsed() / LOOPS).as_secs_f64() * 1e6
    };
    (0..5).map(run).fold(f64::INFINITY, f64::min)
}

fn main() {
    let cores = rayon::current_num_threads();
    println!(
        "µs per loop on {cores} threads\none thread       tfc  rayon from outside  rayon from inside"
    );
    for steps in [200, 2000, 20_000] {
        let on_rayon = || (0..TASKS).into_par_iter().for_each(|_| task(black_box(steps)));
        let serial = time(|| (0..TASKS).for_each(|_| task(black_box(steps))));
        let outside = time(on_rayon);
        let inside = rayon::scope(|_| time(on_rayon));
        let work = |_, tasks: std::ops::Range<usize>| tasks.for_each(|_| task(black_box(steps)));
        let ours = time(|| threads::for_each(cores, TASKS, 1, &work));
        println!("{serial:10.1}{ours:10.1}{outside:20.1}{inside:19.1}");
    }
}
