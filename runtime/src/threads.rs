//! The process-wide thread pool: fork and join for kernels that may last only microseconds.
//!
//! The caller always works too, and only offers its job to workers that are free, so a call never
//! waits for another call. Between jobs a worker spins briefly, then sleeps. Once its workers have
//! started, the pool allocates nothing.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The most threads, the caller among them, that share one job.
pub(crate) const MAX_THREADS: usize = 256;

/// How long a worker waits for the next job before it sleeps; waking it costs about as much.
const SPIN: Duration = Duration::from_micros(200);

/// A thread takes its share of a job in about this many pieces, so that others can relieve it.
const PIECES: usize = 8;

/// The states of a mailbox, kept in the low bits of its pointer. Null means that it is free.
const OFFERED: usize = 0;
const WORKING: usize = 1;
const DONE: usize = 2;
const STATE: usize = 3;

static WORKERS: [Worker; MAX_THREADS - 1] =
    [const { Worker { mailbox: AtomicPtr::new(null_mut()), thread: OnceLock::new() } }; _];

/// Runs `work(thread, range)` on ranges that together make `0..tasks`. Each `thread` is below
/// `threads`, and calls with the same one never overlap. No thread is started for fewer than
/// `grain` tasks. `work` must not panic.
pub(crate) fn for_each(
    threads: usize,
    tasks: usize,
    grain: usize,
    work: &(dyn Fn(usize, Range<usize>) + Sync),
) {
    let threads = threads.min(MAX_THREADS).min(tasks / grain.max(1));
    if threads > 1 {
        share(threads, tasks, grain, work);
    } else if tasks > 0 {
        work(0, 0..tasks);
    }
}

fn share(threads: usize, tasks: usize, grain: usize, work: &(dyn Fn(usize, Range<usize>) + Sync)) {
    let taken = [const { AtomicUsize::new(0) }; MAX_THREADS];
    let piece = (tasks / (threads * PIECES)).max(grain).max(1);
    let job = Job { work, tasks, piece, taken: &taken[..threads] };
    let pointer = (&raw const job).cast_mut().cast::<()>();
    let workers = &WORKERS[..threads - 1];
    for (index, worker) in workers.iter().enumerate() {
        worker.offer(index + 1, pointer);
    }
    job.run(0);
    for worker in workers {
        worker.withdraw(pointer);
    }
}

struct Job<'a> {
    work: &'a (dyn Fn(usize, Range<usize>) + Sync),
    tasks: usize,
    piece: usize,
    /// For each thread, how many tasks of its share have been taken.
    taken: &'a [AtomicUsize],
}

impl Job<'_> {
    /// Does the thread's own share, whose data its cache may still hold, and then helps the others.
    fn run(&self, thread: usize) {
        let threads = self.taken.len();
        let boundary =
            |share: usize| share * (self.tasks / threads) + share.min(self.tasks % threads);
        for share in (thread..threads).chain(0..thread) {
            let end = boundary(share + 1);
            loop {
                let first = boundary(share) + self.taken[share].fetch_add(self.piece, Relaxed);
                if first >= end {
                    break;
                }
                (self.work)(thread, first..end.min(first + self.piece));
            }
        }
    }
}

/// Aligned so that no two mailboxes share a cache line.
#[repr(align(128))]
struct Worker {
    /// A pointer to a [`Job`], with its state. Only the job's owner sets it from or to null.
    mailbox: AtomicPtr<()>,
    /// `None` if the system would not start the thread; its jobs are then all withdrawn.
    thread: OnceLock<Option<Thread>>,
}

impl Worker {
    fn offer(&'static self, index: usize, job: *mut ()) {
        let thread = self.thread.get_or_init(|| {
            let builder = thread::Builder::new().name(format!("tfc-{index}"));
            Some(builder.spawn(move || self.serve(index)).ok()?.thread().clone())
        });
        if let Some(thread) = thread
            && self.mailbox.compare_exchange(null_mut(), job, Release, Relaxed).is_ok()
        {
            thread.unpark();
        }
    }

    /// Returns when this worker will never touch `job` again.
    fn withdraw(&self, job: *mut ()) {
        let Err(mut seen) = self.mailbox.compare_exchange(job, null_mut(), Acquire, Acquire) else {
            return;
        };
        let mut spins = 0;
        while seen == with_state(job, WORKING) {
            pause(&mut spins);
            seen = self.mailbox.load(Acquire);
        }
        if seen == with_state(job, DONE) {
            self.mailbox.store(null_mut(), Release);
        }
    }

    fn serve(&self, index: usize) {
        loop {
            let job = self.accept();
            // SAFETY: the pointer came from a live `Job`, and its owner stays in `withdraw` for as
            // long as the state is `WORKING`.
            unsafe { &*job.cast::<Job>() }.run(index);
            self.mailbox.store(with_state(job, DONE), Release);
        }
    }

    fn accept(&self) -> *mut () {
        let (mut since, mut spins) = (Instant::now(), 0);
        loop {
            let job = self.mailbox.load(Relaxed);
            let working = with_state(job, WORKING);
            if !job.is_null()
                && job.addr() & STATE == OFFERED
                && self.mailbox.compare_exchange(job, working, Acquire, Relaxed).is_ok()
            {
                return job;
            }
            pause(&mut spins);
            if since.elapsed() > SPIN {
                thread::park();
                (since, spins) = (Instant::now(), 0);
            }
        }
    }
}

fn with_state(job: *mut (), state: usize) -> *mut () {
    job.map_addr(|address| address | state)
}

/// One turn of a spin loop. A long wait gives way, in case the awaited thread needs this core.
fn pause(spins: &mut u32) {
    *spins = spins.saturating_add(1);
    if *spins < 512 { std::hint::spin_loop() } else { thread::yield_now() }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn concurrent_callers_each_run_every_task_once() {
        let caller = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..300 {
                let (threads, tasks, grain) = (rng.usize(1..6), rng.usize(0..200), rng.usize(0..9));
                let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                let scratch: Vec<_> = (0..threads).map(|_| Mutex::new(())).collect();
                let overlaps = AtomicUsize::new(0);
                for_each(threads, tasks, grain, &|thread, range| {
                    let held = scratch[thread].try_lock();
                    overlaps.fetch_add(held.is_err().into(), Relaxed);
                    runs[range].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
                });
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
                assert_eq!(overlaps.into_inner(), 0);
            }
        };
        thread::scope(|scope| (0..4).for_each(|seed| _ = scope.spawn(move || caller(seed))));
    }
}
