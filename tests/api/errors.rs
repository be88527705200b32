//! How a trace fails: which error comes back, where it points, and what state it leaves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use tfc::{DType, ErrorKind, Spec, Tensor, Value, jit};

use crate::{assert_says, ones};

fn place(line: u32) -> String {
    format!("{}:{line}:", file!())
}

/// A value whose trace has ended.
fn escaped() -> Value {
    let slot = Arc::new(OnceLock::new());
    let thief = Arc::clone(&slot);
    jit(move |x: Value| *thief.get_or_init(|| x)).lower(1.0).unwrap();
    *slot.get().unwrap()
}

#[test]
fn the_first_error_comes_back_with_its_line() {
    let line = line!() + 3;
    let function = jit(|(a, b): (Value, Value)| {
        let fine = a * 2.0;
        let first = fine + b;
        first.sum(7).reshape([5])
    });
    let error = function.call((ones::<f32>([2]), ones::<f32>([3]))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(error.to_string().starts_with(&place(line)), "{error}");
    assert_eq!(function.cache_stats().entries, 0);
}

#[test]
fn composite_ops_point_at_their_caller() {
    let x = ones::<f32>([2]);
    assert_says(jit(|x: Value| x.mean(3)).call(&x), &place(line!()));
    assert_says(jit(|x: Value| 1 << x).call(&x), &place(line!()));
    assert_says(jit(|x: Value| x.trace(0, 1)).call(&x), &place(line!()));
    assert_says(jit(|x: Value| x.layer_norm(1, 0)).call(&x), &place(line!()));
    assert_says(jit(|x: Value| x.index_select(0, x)).call(&x), &place(line!()));
    assert_says(jit(|x: Value| tfc::stack(0, [x, x.sum(0)])).call(&x), &place(line!()));
    assert_says(jit(|x: Value| tfc::for_loop(2, x, |_, x| x.sum(0))).call(&x), &place(line!()));
    assert_says(jit(|x: Value| x * x.dim(1)).call(&x), &place(line!()));
}

#[test]
fn a_guard_that_fails_in_a_call_points_at_its_op() {
    let (fold, line) = (jit(|x: Value| x.reshape([2, -1])), line!());
    assert_says(fold.with_dynamic_axis("arg", 0, "n").call(ones::<f32>([3])), &place(line));
}

#[test]
fn a_value_cannot_leave_its_trace() {
    let stale = escaped();
    for result in [jit(move |x: Value| x + stale).call(1.0), jit(move |_: Value| stale).call(1.0)] {
        assert_eq!(result.as_ref().unwrap_err().kind(), ErrorKind::Trace);
        assert_says(result, "a value of another trace");
    }
    let (derived, line) = (stale.tanh(), line!());
    assert_says(jit(move |x: Value| x + derived).call(1.0), &format!("made at {}", place(line)));
    assert_eq!(format!("{stale:?}"), "Value(outside its trace)");
}

#[test]
fn a_value_cannot_cross_to_another_thread() {
    let function = jit(|x: Value| std::thread::spawn(move || x + 1).join().unwrap());
    assert_eq!(function.call(1).unwrap_err().kind(), ErrorKind::Trace);
}

#[test]
fn traces_nest_and_keep_their_errors_apart() {
    let outer = jit(|x: Value| {
        assert_says(jit(move |y: Value| x + y).call(1), "a value of another trace");
        let nine = jit(|y: Value| y * y).call(3).unwrap();
        x + &nine
    });
    assert_eq!(outer.call(1).unwrap(), Tensor::scalar(10_i64));
}

#[test]
fn a_panic_in_the_closure_leaves_the_thread_and_the_function_usable() {
    let function = jit(|x: Value| {
        assert!(x.rank() == 0, "only scalars");
        -x
    });
    assert!(catch_unwind(AssertUnwindSafe(|| function.call(ones::<f32>([2])))).is_err());
    assert_eq!(function.call(1.0).unwrap(), Tensor::scalar(-1.0));
    assert_eq!(format!("{:?}", Value::from(1.0) + 1.0), "Value(outside its trace)");
}

#[test]
fn an_error_wins_over_the_panic_that_follows_from_it() {
    let function = jit(|x: Value| x * x.reshape([5]).shape()[0]);
    assert_says(function.call(ones::<f32>([2])), "reshape");
}

#[test]
fn a_spec_cannot_be_called_with() {
    assert_says(jit(|x: Value| x).call(Spec::new(DType::F32, [2])), "only be passed to `lower`");
}
