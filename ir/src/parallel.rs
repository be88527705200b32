//! Runs numbered jobs on several threads, while the calling thread stays free to report on them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use itertools::Itertools;

/// The longest time between two ticks.
const TICK: Duration = Duration::from_millis(100);

/// The results of `run` on `0..count`, in order. The calling thread calls `tick` while it waits,
/// and does the work itself only if no thread can be started.
pub fn map<T: Send>(
    count: usize,
    threads: usize,
    run: impl Fn(usize) -> T + Sync,
    tick: impl Fn(),
) -> Vec<T> {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::channel());
    let work = |sender: Sender<(usize, T)>| {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for index in indices.take_while(|&index| index < count) {
            sender.send((index, run(index))).expect("the receiver outlives the threads");
        }
    };
    let mut results = Vec::with_capacity(count);
    thread::scope(|scope| {
        let spawn = |sender| thread::Builder::new().spawn_scoped(scope, || work(sender)).ok();
        match (0..threads.min(count)).filter_map(|_| spawn(sender.clone())).count() {
            0 => work(sender),
            _ => drop(sender),
        }
        loop {
            match receiver.recv_timeout(TICK) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            tick();
        }
    });
    results.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, result)| result).collect()
}
