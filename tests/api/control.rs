//! Branches, loops and calls, and what their closures may use and return.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tfc::{
    Binding, DType, Dim, ErrorKind, Program, Spec, Tensor, Tree, Value, cond, for_loop, guard, jit,
    scan, scan_reverse, stack, while_loop,
};

use crate::{assert_says, check, check_fails, check_refused, on_each_backend, tensor};

#[derive(Tree)]
struct State<T = Tensor> {
    value: T,
    steps: T,
}

#[test]
fn each_branch_uses_its_own_outer_values() {
    let choose = |[p, a, b]: [Value; 3]| cond(p, || a * 2, || b - a);
    check(choose, "bool[] true, i32[2] [1, 2], i32[2] [10, 10]", "i32[2] [2, 4]");
    check(choose, "f32[] 0, i32[2] [1, 2], i32[2] [10, 10]", "i32[2] [9, 8]");
    check(|[p, a, b]| cond(p, || a, || b), "bool[] false, u8[] 1, u8[] 2", "u8[] 2");
}

#[test]
fn a_weak_branch_takes_the_dtype_of_the_other() {
    check(|[x]| cond(x.less(0), || 0.into(), || x), "f32[] -1", "f32[] 0");
    check(|[x]| x * cond(x.less(0), || Value::from(2), || 0.5.into()), "f16[] 3", "f16[] 1.5");
}

#[test]
fn only_the_branch_that_runs_can_fail() {
    let lookup = jit(|(x, i, wanted): (Value, Value, Value)| {
        let checked = || {
            guard::greater(x.dim(0), 1);
            x.index_select(0, i)
        };
        cond(wanted, checked, || Value::zeros(x.dtype(), [1]))
    });
    for function in on_each_backend(lookup.with_dynamic_axis("arg0", 0, "n")) {
        let call = |x, i, wanted| function.call((tensor(x), i, wanted));
        assert_eq!(call("u8[2] [7, 8]", 1, true).unwrap(), tensor("u8[1] [8]"));
        assert_eq!(call("u8[1] [7]", 5, false).unwrap(), tensor("u8[1] [0]"));
        assert_eq!(call("u8[2] [7, 8]", 5, true).unwrap_err().kind(), ErrorKind::Check);
        assert_eq!(call("u8[1] [7]", 0, true).unwrap_err().kind(), ErrorKind::Guard);
    }
}

#[test]
fn a_while_loop_carries_a_tree_and_holds_a_branch() {
    let collatz = jit(|(start, goal, factor): (Value, Value, Value)| {
        let step = |State { value, steps }: State<Value>| State {
            value: cond(value % 2, || factor * value + 1, || value.floor_div(2)),
            steps: steps + 1,
        };
        while_loop(State { value: start, steps: 0.into() }, |s| s.value.not_equal(goal), step)
    });
    for function in on_each_backend(collatz) {
        let State { value, steps } = function.call((Tensor::scalar(27_u32), 1, 3)).unwrap();
        assert_eq!((value, steps), (tensor("u32[] 1"), tensor("i64[] 111")));
        let idle = function.call((Tensor::scalar(1_u32), 1, 3)).unwrap();
        assert_eq!(idle.steps, tensor("i64[] 0"));
    }
}

#[test]
fn carries_may_trade_places() {
    let fibonacci =
        jit(|n: Dim| for_loop(n, (0.into(), 1.into()), |_, (a, b): (Value, Value)| (b, a + b)).0);
    for function in on_each_backend(fibonacci) {
        assert_eq!(
            [0, 1, 50].map(|n| function.call(n).unwrap().item::<i64>().unwrap()),
            [0, 1, 12586269025]
        );
    }
    check(|[x]| for_loop(-3, x, |_, x| x + 1), "u8[] 1", "u8[] 1");
}

#[test]
fn a_scan_stacks_its_outputs_in_either_direction() {
    fn digits(number: Value, digit: Value) -> (Value, Value) {
        (number * 10 + digit, number)
    }
    check(|[x]| scan(0.into(), x, digits).0, "i16[3] [1, 2, 3]", "i16[] 123");
    check(|[x]| scan(0.into(), x, digits).1, "i16[3] [1, 2, 3]", "i16[3] [0, 1, 12]");
    check(|[x]| scan_reverse(0.into(), x, digits).1, "i16[3] [1, 2, 3]", "i16[3] [32, 3, 0]");
    let rows = |[a, b]: [Value; 2]| scan((), (a, b), |(), (row, gain)| ((), row.flip(0) * gain)).1;
    check(rows, "i8[2, 2] [[1, 2], [3, 4]], f32[2] [1, 10]", "f32[2, 2] [[2, 1], [40, 30]]");
}

#[test]
fn a_scan_may_have_a_dynamic_length() {
    let decay =
        jit(|(x, rate): (Value, Value)| scan(0.0.into(), x, |h: Value, x| (h * rate + x, h)));
    for function in on_each_backend(decay.with_dynamic_axis("arg0", 0, "n")) {
        let call = |x| function.call((tensor(x), 0.5)).unwrap();
        assert_eq!(call("f32[2] [4, 1]"), (tensor("f32[] 3"), tensor("f32[2] [0, 4]")));
        assert_eq!(call("f32[0] []"), (tensor("f32[] 0"), tensor("f32[0] []")));
    }
}

#[test]
fn nested_loops_reach_captured_tensors_and_every_enclosing_value() {
    let gain = Binding::new("gain", tensor("f32[] 2")).unwrap();
    let (bound, offset) = (gain.clone(), tensor("f32[] 100"));
    let nest = jit(move |x: Value| {
        let row = |i: Value, total| for_loop(3, total, |j, total| total + x * i * j * &bound);
        for_loop(4, Value::from(&offset), |i, total| row(i, total) + &offset) * &bound
    });
    let functions = on_each_backend(nest);
    for (gain_now, expected) in [("f32[] 2", "f32[] 1072"), ("f32[] 1", "f32[] 518")] {
        gain.replace(tensor(gain_now)).unwrap();
        for function in &functions {
            assert_eq!(function.call(1).unwrap(), tensor(expected));
        }
    }
}

#[test]
fn functions_and_programs_are_inlined() {
    let square = jit(|x: Value| x * x);
    let offset = tensor("f32[] 1");
    let affine = jit(move |(x, gain): (Value, Value)| x * gain + &offset + x.dim(0));
    let specs = (Spec::new(DType::F32, [Dim::named("n")]), Spec::new(DType::F32, ()));
    let program = affine.lower(specs).unwrap();
    let twice =
        jit(move |x: Value| for_loop(2, x, |_, x| program.inline([square.inline(x), 2.into()])[0]));
    for function in on_each_backend(twice) {
        assert_eq!(function.call(tensor("f32[2] [0, 1]")).unwrap(), tensor("f32[2] [21, 53]"));
    }
}

#[test]
fn a_program_is_given_what_its_signature_says() {
    fn negate<const N: usize>(inputs: [Value; N]) -> Value {
        let text = "func @negate(%x: f32[2]) {\n  %y = neg %x\n  return %y\n}";
        Program::parse(text, "negate.tfc").unwrap().inline(inputs)[0]
    }
    check(negate::<1>, "f32[2] [1, 2]", "f32[2] [-1, -2]");
    check_fails(negate::<1>, "f16[2] [1, 2]", ErrorKind::Type, "parameter x");
    check_fails(negate::<1>, "f32[1] [1]", ErrorKind::Shape, "parameter x");
    check_refused(negate::<0>, "", "the number of inputs is 0, but the program has 1");
}

#[test]
fn a_value_cannot_escape_from_a_region() {
    let leak = |[x]: [Value; 1]| {
        let mut inner = x;
        let step = |_, x: Value| {
            inner = x + 1;
            x
        };
        for_loop(2, x, step);
        inner
    };
    check_fails(leak, "f32[] 1", ErrorKind::Trace, "escaped from the closure");
}

#[test]
fn a_leaf_that_does_not_match_is_named() {
    let halve = |[x]: [Value; 1]| {
        let step = |_, s: State<Value>| State { value: s.value / 2, ..s };
        for_loop(2, State { value: x, steps: x }, step).value
    };
    let why = "for_loop: carry.value is i8[] in the body's argument, but f64[] in its result";
    check_fails(halve, "i8[] 1", ErrorKind::Type, why);
    let grow = |[x]: [Value; 1]| while_loop(x, |_| true.into(), |x| stack(0, [x, x]));
    check_fails(
        grow,
        "i8[] 1",
        ErrorKind::Shape,
        "carry is i8[] in the body's argument, but i8[2]",
    );
    let shorter = |[x]: [Value; 1]| cond(true, || (x, x), || (x, x.slice(0, 1..))).0;
    check_refused(
        shorter,
        "i8[2] 1",
        "result.1 is i8[2] in the first branch, but i8[1] in the second",
    );
    let fewer = |[x]: [Value; 1]| cond(true, || vec![x], || vec![x, x])[0];
    check_refused(fewer, "i8[] 1", "result.1 is in the second branch, but not in the first");
}

#[test]
fn conditions_and_sequences_must_have_the_right_shape() {
    check_refused(|[x]| cond(x, || x, || x), "i8[2] 1", "cond needs a condition of rank 0");
    check_refused(|[x]| while_loop(x, |x| x, |x| x), "i8[2] 1", "while_loop needs a condition");
    let sum = |[a, b]: [Value; 2]| scan((), [a, b], |(), [a, b]| ((), a + b)).1;
    check_refused(sum, "i8[2] 1, i8[3] 1", "sequence.0 has length 2, but sequence.1 has length 3");
    check_refused(sum, "i8[2] 1, i8[] 1", "sequence.1 is i8[], which has no first axis");
    check_refused(|[x]| scan(x, (), |x, ()| (x, ())).0, "i8[] 1", "scan needs a sequence");
}

#[test]
fn an_error_inside_a_region_points_at_its_own_line() {
    let line = line!() + 2;
    let function = jit(|x: Value| {
        let step = |_, x: Value| cond(true, || x.sum(5), || x);
        for_loop(2, x, step)
    });
    assert_says(function.call(1.0), &format!("{}:{line}:", file!()));
}

#[test]
fn a_panic_closes_the_region_that_it_leaves() {
    let recover = |[x]: [Value; 1]| {
        let failed = catch_unwind(AssertUnwindSafe(|| cond(true, || panic!("no"), || x)));
        x + i64::from(failed.is_err())
    };
    check(recover, "i8[] 1", "i8[] 2");
}
