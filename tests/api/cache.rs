//! When a call compiles, and what the cache keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tfc::{Jit, Static, Tensor, Value, jit};

use crate::{assert_says, ones, tensor};

fn counts<In>(function: &Jit<In, Value>) -> [u64; 3] {
    let stats = function.cache_stats();
    [stats.hits, stats.misses, stats.evictions]
}

#[test]
fn the_closure_runs_once_for_each_version() {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&traces);
    let scale = jit(move |(x, factor): (Value, Value)| {
        counter.fetch_add(1, Ordering::Relaxed);
        x * factor
    });
    scale.call((ones::<f32>([2]), 1.0)).unwrap();
    scale.clone().call((&ones::<f32>([2]), 2.0_f32)).unwrap();
    scale.call((ones::<f32>([3]), 3.0)).unwrap();
    assert_eq!((traces.load(Ordering::Relaxed), counts(&scale)), (2, [1, 2, 0]));
}

#[test]
fn strides_are_specialised_on_but_offsets_are_not() {
    let sums = jit(|x: Value| x.sum(1));
    let x = tensor("i64[2, 3] [[1, 2, 3], [4, 5, 6]]");
    assert_eq!(sums.call(x.slice(1, ..2).unwrap()).unwrap(), tensor("i64[2] [3, 9]"));
    assert_eq!(sums.call(x.slice(1, 1..).unwrap()).unwrap(), tensor("i64[2] [5, 11]"));
    assert_eq!(counts(&sums), [1, 1, 0]);
    let views = [
        (x.slice(1, ..2).unwrap().permute([1, 0]).unwrap(), "i64[2] [5, 7]"),
        (x.step_by(0, -1).unwrap().step_by(1, 2).unwrap(), "i64[2] [10, 4]"),
        (tensor("i64[] 7").broadcast_to([2, 2]).unwrap(), "i64[2] [14, 14]"),
    ];
    for (view, expected) in views {
        assert_eq!(sums.call(&view).unwrap(), tensor(expected));
        assert_eq!(
            sums.lower(&view).unwrap().signature().inputs()[0].strides(),
            Some(view.strides())
        );
    }
    assert_eq!(counts(&sums), [1, 4, 0]);
}

#[test]
fn a_static_argument_joins_the_key() {
    let power =
        jit(|(x, Static(n)): (Value, Static<u32>)| (1..n).fold(x, |product, _| product * x));
    let results = [2, 3, 2].map(|n| power.call((3, Static(n))).unwrap());
    assert_eq!(results, [9_i64, 27, 9].map(Tensor::scalar));
    assert_eq!(counts(&power), [1, 2, 0]);
}

#[test]
fn the_least_recently_used_version_is_evicted() {
    let negate = jit(|x: Value| -x).with_cache_capacity(2);
    for len in [1, 2, 1, 3, 1] {
        negate.call(ones::<f32>([len])).unwrap();
    }
    assert_eq!((counts(&negate), negate.cache_stats().entries), ([2, 3, 1], 2));
    negate.call(ones::<f32>([2])).unwrap();
    assert_eq!(counts(&negate), [2, 4, 2]);

    negate.clone().clear_cache();
    let stats = negate.cache_stats();
    assert_eq!((counts(&negate), stats.entries, stats.capacity), ([0, 0, 0], 0, 2));
}

#[test]
fn threads_share_a_function() {
    let square = jit(|x: Value| x * x);
    std::thread::scope(|scope| {
        for n in 0..4_i64 {
            let square = &square;
            scope.spawn(move || assert_eq!(square.call(n).unwrap(), Tensor::scalar(n * n)));
        }
    });
    assert_eq!(square.cache_stats().entries, 1);
}

#[test]
fn an_inlined_function_compiles_nothing_of_its_own() {
    let square = jit(|x: Value| x * x);
    let inner = square.clone();
    let fourth = jit(move |x: Value| inner.inline(inner.inline(x)));
    assert_eq!(fourth.call(3).unwrap(), Tensor::scalar(81_i64));
    assert_eq!(counts(&square), [0, 0, 0]);
}

#[test]
fn call_into_never_writes_a_shared_tensor() {
    let step = jit(|x: Value| (x + 1, x * 2));
    let mut outputs = step.call(tensor("i32[1] [1]")).unwrap();
    let kept = outputs.0.clone();
    step.call_into(&kept, &mut outputs).unwrap();
    assert_eq!(outputs, (tensor("i32[1] [3]"), tensor("i32[1] [4]")));
    assert_eq!(kept, tensor("i32[1] [2]"));
    assert_says(step.call_into(&kept, &mut outputs.0), "the number of outputs is 1");
}

#[test]
fn the_disk_cache_drops_what_was_used_longest_ago() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("cache");
    // Each entry counts as 128 KiB.
    let options =
        tfc::Options::new().cache(Some(tfc::DiskCache::new(&folder).with_limit(256 << 10)));
    let compile = |length: usize| {
        let program = tfc::Program::einsum("i->", &[tfc::Spec::new(tfc::DType::F32, [length])]);
        program.unwrap().with_options(options.clone()).unwrap().compile().unwrap();
        let names = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name());
        names.collect::<std::collections::BTreeSet<_>>()
    };
    let (first, both) = (compile(1), compile(2));
    std::fs::write(folder.join("notes.txt"), "not ours").unwrap();
    compile(1);
    let last = compile(3);
    assert_eq!(last.len(), 3);
    assert!(last.contains(std::ffi::OsStr::new("notes.txt")));
    assert_eq!(&last & &both, first);
}
