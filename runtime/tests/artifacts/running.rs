//! The code of the fixture, which every release must go on running.

use std::num::NonZeroUsize;
use std::sync::Barrier;
use std::thread;

use tfc_runtime::{DType, ErrorKind, Executable, Tensor};

use crate::{FORMAT_1, assert_refused};

fn load() -> Executable {
    // SAFETY: tfc wrote the fixture.
    let executable = unsafe { Executable::from_bytes(FORMAT_1) }.unwrap();
    executable.with_threads(NonZeroUsize::new(3).unwrap())
}

/// Multiplies matrices of small integers, which is exact, and takes the sines.
fn check_call(executable: &Executable, [n, k, m]: [usize; 3]) {
    let (a, b) = (|i, l| (i + 2 * l) % 7, |l, j| (3 * l + j) % 5);
    let inputs = [
        Tensor::from_fn([n, k], |at| a(at[0], at[1]) as f64).unwrap(),
        Tensor::from_fn([k, m], |at| b(at[0], at[1]) as f64).unwrap(),
        Tensor::from_vec(vec![2_i64, 0, 1], [3]).unwrap(),
        Tensor::scalar(true),
    ];
    let results = executable.call(&inputs).unwrap();
    let sum = |at: &[usize]| (0..k).map(|l| a(at[0], l) * b(l, at[1])).sum::<usize>() as f64;
    assert_eq!(results[0], Tensor::from_fn([n, m], sum).unwrap());
    assert_eq!(results[1].shape(), [3]);
    for (sine, angle) in results[1].to_vec::<f64>().unwrap().into_iter().zip([1e22, 0.5, -2.0]) {
        assert!((sine - f64::sin(angle)).abs() < 1e-15, "the sine of {angle} is not {sine}");
    }
}

#[test]
fn format_1_runs() {
    let executable = load();
    for sizes in [[0, 2, 3], [1, 0, 1], [5, 4, 3], [301, 40, 203]] {
        check_call(&executable, sizes);
    }
}

#[test]
fn format_1_checks_its_guard_and_its_data() {
    let call = |k: usize, ready: bool| {
        let matrix = Tensor::zeros(DType::F64, [k, k]).unwrap();
        let at = Tensor::zeros(DType::I64, [5]).unwrap();
        load().call(&[&matrix, &matrix, &at, &Tensor::scalar(ready)])
    };
    assert_refused(call(3, true), ErrorKind::Guard, "format1.tfc:4:3: guard k % 2 == 0 fails");
    assert_refused(call(2, false), ErrorKind::Check, "not ready for 5 angles");
}

#[test]
fn many_threads_load_and_call_at_once() {
    const THREADS: usize = 12;
    let (shared, start) = (&load(), &Barrier::new(THREADS));
    thread::scope(|scope| {
        for thread in 0..THREADS {
            scope.spawn(move || {
                start.wait();
                for turn in 0..6 {
                    let own = load();
                    let executable = if turn % 3 == 2 { &own } else { shared };
                    check_call(executable, [1 + 30 * turn + thread, 8 + 2 * thread, 70 + turn]);
                }
            });
        }
    });
}
