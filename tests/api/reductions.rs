//! Reductions to an index, running reductions, folds, and the accuracy of long sums.

use std::num::NonZeroUsize;

use tfc::{Along, Axes, DType, ErrorKind, Options, Tensor, Value, einsum, f16, fold, jit};

use crate::{check, check_close, check_fails, check_refused, check_tensors, ones, tensor};

const MATRIX: &str = "i8[2, 3] [[1, 5, 5], [100, 100, -6]]";

#[test]
fn the_first_of_equal_extremes_wins() {
    check(|[x]| x.argmax(0), "f32[3] [1, 5, 5]", "i64[] 1");
    check(|[x]| x.argmax(-1), MATRIX, "i64[2] [1, 0]");
    check(|[x]| x.argmin(Axes::keep(0)), MATRIX, "i64[1, 3] [[0, 0, 1]]");
    check(|[x]| x.argmax(..) * 10 + x.argmin([0, 1]), MATRIX, "i64[] 35");
    check(|[x]| x.argmax(0) + x.argmin(0), "f32[2] [-0.0, 0]", "i64[] 0");
    check(|[x]| x.argmax(0), "bool[3] [false, true, true]", "i64[] 1");
    check(|[x]| x.argmax(0), "f32[2] [-inf, -inf]", "i64[] 0");
    check(|[x]| x.argmax(..), "u8[] 3", "i64[] 0");
}

#[test]
fn the_first_of_equal_extremes_wins_in_any_lane_and_on_any_thread() {
    const LEN: usize = 1_000_003;
    for threads in [1, 3] {
        let options = Options::new().threads(NonZeroUsize::new(threads).unwrap());
        let argmax = jit(|x: Value| x.argmax(0)).with_options(options);
        for first in [0, 1, 7, 500_001, LEN - 1] {
            let x = Tensor::from_fn([LEN], |i| if i[0] >= first { 5.0_f32 } else { 1.0 }).unwrap();
            assert_eq!(argmax.call(x).unwrap(), Tensor::scalar(first as i64));
        }
    }
}

#[test]
fn a_nan_is_the_extreme_and_an_empty_axis_has_none() {
    check(|[x]| x.argmax(0) * 10 + x.argmin(0), "f64[4] [inf, -inf, nan, nan]", "i64[] 22");
    check(|[x]| x.argmax(1), "f32[0, 2] []", "i64[0] []");
    check_refused(|[x]| x.argmin(0), "f32[0, 2] []", "argmin needs an element");
}

#[test]
fn a_long_sum_does_not_stick_on_any_axis() {
    let columns = ones::<f32>([1, 2]).broadcast_to([20_000_000, 2]).unwrap().to_contiguous();
    let sums = jit(|x: Value| x.sum(0)).call(columns.unwrap()).unwrap();
    assert_eq!(sums, tensor("f32[2] [20000000, 20000000]"));
    let halves = [ones::<f16>([4096, 2])];
    check_tensors(|[x]| einsum("ij->j", [x]), &halves, "f16[2] [4096, 4096]");
    check_tensors(|[x]| x.cumsum(0).index(0, -1), &halves, "f16[2] [4096, 4096]");
}

#[test]
fn running_reductions_go_either_way() {
    check(|[x]| x.cumsum(1), MATRIX, "i64[2, 3] [[1, 6, 11], [100, 200, 194]]");
    check(|[x]| x.cumsum(Along::reversed(-1)), MATRIX, "i64[2, 3] [[11, 10, 5], [194, 94, -6]]");
    check(|[x]| x.cumprod(0), MATRIX, "i64[2, 3] [[1, 5, 5], [100, 500, -30]]");
    check(|[x]| x.cummin(1), MATRIX, "i8[2, 3] [[1, 1, 1], [100, 100, -6]]");
    check_close(|[x]| x.cummax(0), "f32[4] [2, 1, nan, 3]", "f32[4] [2, 2, nan, nan]", 0.0);
    let sums = "f64[3] [-inf, 1000, 1000.6931471805599]";
    check_close(|[x]| x.logcumsumexp(0), "f64[3] [-inf, 1000, 1000]", sums, 1e-15);
    check(|[x]| x.cumsum(Along::reversed(0)), "f32[0] []", "f32[0] []");
}

#[test]
fn a_fold_runs_in_order_over_several_operands() {
    let digits = |[x]: [Value; 1]| fold(x, .., 0.into(), |number, digit| number * 10 + digit);
    check(digits, "i32[2, 2] [[1, 2], [3, 4]]", "i32[] 1234");
    check(digits, "f32[0] []", "f32[] 0");
    let last_largest = |[x]: [Value; 1]| {
        let (pairs, none) = ((x, Value::iota([3], 0)), (i8::MIN.into(), (-1).into()));
        let (_, index) = fold(pairs, Axes::keep(1), none, |(best, at), (item, index)| {
            (best.maximum(item), item.greater_equal(best).select(index, at))
        });
        index
    };
    check(last_largest, MATRIX, "i64[2, 1] [[2], [1]]");
}

#[test]
fn a_combiner_is_closed_and_keeps_its_types() {
    let outer = |[x]: [Value; 1]| {
        let total = x.max(..);
        fold(x, 0, 0.into(), |sum, item| sum + item * total)
    };
    check_fails(outer, MATRIX, ErrorKind::Trace, "only its arguments and Rust numbers");
    let widening = |[x]: [Value; 1]| fold(x, 0, 0.into(), |a, b| (a + b).cast(DType::I64));
    let why = "leaf is i8[] in the accumulator, but i64[] in its next value";
    check_fails(widening, MATRIX, ErrorKind::Type, why);
    let unmatched = |[x]: [Value; 1]| fold(vec![x, x], 0, vec![0.into()], |a, _| a)[0];
    check_refused(unmatched, MATRIX, "leaf.1 is in the operand, but not in the initial value");
    check_fails(|[x]| fold(x, 0, x, |a, b| a + b), MATRIX, ErrorKind::Shape, "fold");
}
