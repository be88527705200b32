//! Elementwise ops and reductions: their values, and the dtypes that NumPy gives them.

use tfc::{Axes, Complex, DType, Tensor, Value, jit};

use crate::{check, check_refused, check_tensors, ones, results, tensor, tensors};

const MATRIX: &str = "i8[2, 3] [[1, 2, 3], [100, 100, -6]]";

#[test]
fn operands_broadcast_and_promote() {
    let inputs = "i8[2, 1] [[1], [2]], u8[3] [10, 20, 200]";
    check(|[a, b]| a + b, inputs, "i16[2, 3] [[11, 21, 201], [12, 22, 202]]");
    check(|[a, b]| a * b, "i32[1] [3], f32[] 0.5", "f64[1] [1.5]");
    check_refused(
        |[a, b]| a - b,
        "f64[2] [1, 2], f64[1, 3] [[1, 2, 3]]",
        "sub: axis 0 of arg0 (f64[2]) is 2, axis 1 of arg1 (f64[1, 3]) is 3",
    );
}

#[test]
fn literals_are_weak_on_either_side() {
    check(|[x]| (2.0 * x).abs() + 1, "f32[1] [-3]", "f32[1] [7]");
    check(|[x]| 10 - x * 2_u64, "i8[1] [3]", "i8[1] [4]");
    check(|[x]| x * 0.5_f32, "i8[1] [3]", "f64[1] [1.5]");
    check(|[x]| x + 1, "bool[1] [true]", "i64[1] [2]");
    check(|[x]| (x * Complex::new(0.0, 1.0)).imag(), "f32[1] [3]", "f32[1] [3]");
    check(|[x]| x * (Value::from(4.0).sqrt() + 1), "f16[1] [2]", "f16[1] [6]");
    check(|[x]| x * Value::from(2).cast(DType::F64), "f32[1] [3]", "f64[1] [6]");
    check_refused(|[x]| x + 300, "u8[1] [1]", "the integer 300 is out of range for u8");
    check_refused(|[x]| x + -1, "u8[1] [1]", "the integer -1 is out of range for u8");
}

#[test]
fn scalar_arguments_are_weak() {
    let scale = jit(|(x, factor): (Value, Value)| x * factor);
    assert_eq!(scale.call((tensor("f32[1] [3]"), 0.5)).unwrap(), tensor("f32[1] [1.5]"));
    assert_eq!(scale.call((tensor("u8[1] [3]"), 2)).unwrap(), tensor("u8[1] [6]"));
    assert_eq!(scale.call((tensor("u8[1] [3]"), 0.5)).unwrap(), tensor("f64[1] [1.5]"));
    assert_eq!(scale.call((3, 2_u8)).unwrap(), tensor("i64[] 6"));
}

#[test]
fn a_result_outlives_the_scalar_argument_that_it_came_from() {
    for backend in crate::BACKENDS {
        let identity = jit(|x: Value| x).with_options(tfc::Options::new().backend(backend));
        let results = [1.0, 2.0].map(|x| identity.call(x).unwrap());
        assert_eq!(results, [1.0, 2.0].map(Tensor::scalar));
    }
}

#[test]
fn division_has_three_forms() {
    let inputs = "i32[5] [7, -7, 7, -6, 5], i32[5] [2, 2, -2, 2, 0]";
    check(|[a, b]| a / b, inputs, "f64[5] [3.5, -3.5, -3.5, -3, inf]");
    check(|[a, b]| a.floor_div(b), inputs, "i32[5] [3, -4, -4, -3, -1]");
    check(|[a, b]| a % b, inputs, "i32[5] [1, 1, -1, 0, 5]");
    check(|[a, b]| a.trunc_div(b), inputs, "i32[5] [3, -3, -3, -3, -1]");
    check(|[a, b]| a.trunc_rem(b), inputs, "i32[5] [1, -1, 1, 0, 5]");
    check(|[x]| x / 400, "u8[1] [200]", "f64[1] [0.5]");
    check(|[x]| x.floor_div(3) + x % 3, "u8[1] [200]", "u8[1] [68]");
    check(|[x]| x % 2, "f32[2] [3.5, -3.5]", "f32[2] [1.5, 0.5]");
}

#[test]
fn functions_of_analysis_promote_integers() {
    check(|[x]| x.sqrt(), "u8[1] [16]", "f16[1] [4]");
    check(|[x]| x.exp(), "i16[1] [0]", "f32[1] [1]");
    check(|[x]| x.log(), "i32[1] [1]", "f64[1] [0]");
    let expected = 0.5_f64.sin() + 2.0 * 0.5_f64.cos() + 4.0 * 0.5_f64.tanh();
    for result in results(|[x]| x.sin() + 2 * x.cos() + 4 * x.tanh(), &tensors("f64[] 0.5")) {
        assert!((result.unwrap().item::<f64>().unwrap() - expected).abs() < 1e-14);
    }
}

#[test]
fn rounding_parts_and_signs() {
    check(|[x]| x.floor() * 10 + x.ceil(), "f32[2] [1.5, -1.5]", "f32[2] [12, -21]");
    check(|[x]| -x.floor().ceil().real().conj(), "i8[1] [3]", "i8[1] [-3]");
    check(|[x]| x.abs() & !x.imag(), "bool[2] [true, false]", "bool[2] [true, false]");
    let z = [Tensor::scalar(Complex::new(3.0_f32, 4.0))];
    check_tensors(|[z]| z.abs() * 100 + z.real() * 10 + z.conj().imag(), &z, "f32[] 526");
    check(|[x]| x.cast(DType::I8), "f64[3] [-1.9, 300, nan]", "i8[3] [-1, 127, 0]");
    check_refused(|[x]| -x, "bool[] true", "neg is not defined on bool");
}

#[test]
fn bits_extremes_and_selection() {
    let inputs = "u8[2] [12, 1], u8[2] [10, 3]";
    check(|[a, b]| (a & b) + (a | b) * 2 + (a ^ b) * 4, inputs, "u8[2] [60, 15]");
    check(|[a, b]| a.maximum(b) - a.minimum(2), inputs, "u8[2] [10, 2]");
    check(|[a, b]| a.greater(b).select(a, 0), inputs, "u8[2] [12, 0]");
    check(|[x]| x.select(1, 2) * x, "f32[2] [0, 5]", "f32[2] [0, 5]");
    check(
        |[mut x]| {
            x += 1;
            x *= x;
            x
        },
        "i8[] 2",
        "i8[] 9",
    );
}

#[test]
fn comparisons_of_integers_are_exact() {
    let inputs = "i32[3] [1, 2, 3], f32[] 2";
    check(|[a, b]| a.less(b), inputs, "bool[3] [true, false, false]");
    check(|[a, b]| a.less_equal(b), inputs, "bool[3] [true, true, false]");
    check(|[a, b]| a.greater_equal(b), inputs, "bool[3] [false, true, true]");
    check(|[a, b]| a.not_equal(b), inputs, "bool[3] [true, false, true]");
    check(|[x]| x.less(300) & x.greater(-1), "u8[2] [0, 255]", "bool[2] [true, true]");
    let mixed = "i64[2] [-1, 9007199254740993], u64[2] [18446744073709551615, 9007199254740992]";
    check(|[a, b]| a.equal(b), mixed, "bool[2] [false, false]");
    check(|[a, b]| a.less(b), mixed, "bool[2] [true, false]");
    check(|[a, b]| b.less(a), mixed, "bool[2] [false, true]");
    let below = jit(|(x, limit): (Value, Value)| x.less(limit));
    assert_eq!(below.call((tensor("u8[] 200"), 300)).unwrap(), tensor("bool[] true"));
}

#[test]
fn sums_and_products_widen_small_integers() {
    check(|[x]| x.sum(-1), MATRIX, "i64[2] [6, 194]");
    check(|[x]| x.sum([1, 0]), MATRIX, "i64[] 200");
    check(|[x]| x.prod(0), MATRIX, "i64[3] [100, 200, -18]");
    check(|[x]| x.greater(2).sum_all(), MATRIX, "i64[] 3");
    check_tensors(|[x]| x.sum(..), &[ones::<u8>([300])], "u64[] 300");
}

#[test]
fn other_reductions() {
    check(|[x]| x.max(1), MATRIX, "i8[2] [3, 100]");
    check(|[x]| x.min(..), MATRIX, "i8[] -6");
    check(|[x]| x.mean(0), MATRIX, "f64[3] [50.5, 51, -1.5]");
    check(|[x]| x.mean(0), "f16[2] [60000, 60000]", "f16[] 60000");
    check(|[x]| x.less(0).any(1), MATRIX, "bool[2] [false, true]");
    check(|[x]| (x - 1).all(1), MATRIX, "bool[2] [false, true]");
    check(|[x]| x - x.max(Axes::keep(-1)), MATRIX, "i8[2, 3] [[-2, -1, 0], [0, 0, -106]]");
    check(|[x]| x.mean(Axes::keep(..)), "f32[1, 2] [[1, 2]]", "f32[1, 1] [[1.5]]");
}

#[test]
fn only_extremes_refuse_an_empty_axis() {
    check(|[x]| x.sum(0) + x.prod(0), "f32[0] []", "f32[] 1");
    check(|[x]| x.all(0) & !x.any(0), "f32[0] []", "bool[] true");
    check_refused(|[x]| x.max(0), "f32[0] []", "max needs an element, but axis 0 has extent 0");
    check_refused(|[x]| x.sum(2), MATRIX, "sum: axis 2 is out of range for rank 2");
    check_refused(|[x]| x.min([1, -1]), MATRIX, "min: axis 1 is listed twice");
}

#[test]
fn elements_can_be_rearranged() {
    check(|[x]| x.reshape([-1, 2]), MATRIX, "i8[3, 2] [[1, 2], [3, 100], [100, -6]]");
    check(|[x]| x.t().reshape([-1]), MATRIX, "i8[6] [1, 100, 2, 100, 3, -6]");
    check(|[x]| x.transpose([-1, 0]), MATRIX, "i8[3, 2] [[1, 100], [2, 100], [3, -6]]");
    check(|[x]| x.broadcast_to([2, 2]), "u8[1] [7]", "u8[2, 2] [[7, 7], [7, 7]]");
    check(|[]| Value::iota([2, 2], -1), "", "i64[2, 2] [[0, 1], [0, 1]]");
    check(|[]| Value::constant(&tensor("u8[2] [1, 2]")) * 2, "", "u8[2] [2, 4]");
    check_refused(|[x]| x.reshape([4, -1]), MATRIX, "has 6 elements");
    check_refused(|[x]| x.reshape([-1, -1]), MATRIX, "must be positive");
    check_refused(|[x]| x.transpose([0]), MATRIX, "transpose lists 1 axes");
    check_refused(|[x]| x.broadcast_to([3]), MATRIX, "cannot broadcast i8[2, 3] to [3]");
}
