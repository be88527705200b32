//! Einsum's notation and its corners, and the contractions that are built on it.

use tfc::{DType, Einsum, Order, Tensor, Value, einsum, jit};

use crate::{check, check_refused, check_tensors, ones, tensor};

const SHEAR: &str = "i64[2, 2] [[1, 1], [0, 1]]";
const SQUARE: &str = "f64[2, 2] [[1, 2], [3, 4]]";

#[test]
fn an_ellipsis_missing_from_the_output_is_summed() {
    check_tensors(|[x]| einsum("i...->i", [x]), &[ones::<f64>([2, 3])], "f64[2] [3, 3]");
}

#[test]
fn an_implicit_output_has_the_ellipsis_and_then_sorted_labels() {
    let shape = |expression: &'static str, shape: &[usize]| {
        let result = jit(move |x: Value| einsum(expression, [x])).call(ones::<f64>(shape));
        result.unwrap().shape().to_vec()
    };
    assert_eq!(shape("aB", &[2, 3]), [3, 2]);
    assert_eq!(shape("j...i", &[2, 3, 4]), [3, 4, 2]);
}

#[test]
fn labels_are_not_limited_in_number_or_alphabet() {
    check(
        |[x]| Einsum::from_input_labels((0..70).map(|i| [i, i + 1])).apply([x; 70]),
        SHEAR,
        "i64[2, 2] [[1, 70], [0, 1]]",
    );
    check(|[m, v]| einsum("αβ,β->α", [m, v]), &format!("{SQUARE}, f64[2] [1, 1]"), "f64[2] [3, 7]");
}

#[test]
fn spaces_mean_nothing() {
    let inputs = format!("{SQUARE}, f64[2] [1, 1]");
    check(|[m, v]| einsum(" ...i , i -> ... ", [m, v]), &inputs, "f64[2] [3, 7]");
}

#[test]
fn an_extent_of_one_stretches_across_operands_only() {
    check(|[a, b]| einsum("i,i", [a, b]), "f64[1] [2], f64[3] [1, 2, 3]", "f64[] 12");
    check_refused(
        |[a, b]| einsum("i,i", [a, b]),
        "f64[2] [1, 2], f64[3] [1, 2, 3]",
        "label i: axis 0 of arg0 is 2, axis 0 of arg1 is 3",
    );
    check_refused(|[x]| einsum("ii", [x]), "f64[1, 3] [[1, 2, 3]]", "label i");
}

#[test]
fn an_empty_sum_writes_zeros() {
    let inputs = [ones::<f64>([2, 0]), ones::<f64>([0, 3])];
    check_tensors(|[a, b]| einsum("ij,jk", [a, b]), &inputs, "f64[2, 3] [[0, 0, 0], [0, 0, 0]]");
}

#[test]
fn repeated_labels_read_and_write_diagonals() {
    let cube = "i32[2, 2, 2] [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]";
    check(|[x]| einsum("iii->i", [x]), cube, "i32[2] [0, 7]");
    check(|[x]| einsum("i->ii", [x]), "i32[2] [5, 7]", "i32[2, 2] [[5, 0], [0, 7]]");
}

#[test]
fn an_empty_term_is_a_scalar() {
    check(|[v, s]| einsum("i,->i", [v, s]), "f64[2] [1, 2], f64[] 3", "f64[2] [3, 6]");
    check(|[s]| einsum("->", [s]), "f64[] 7", "f64[] 7");
    check(|[v]| einsum("i,->i", [v, 3.0.into()]), "f32[2] [1, 2]", "f32[2] [3, 6]");
}

#[test]
fn integers_keep_their_dtype_and_wrap() {
    check_tensors(|[x]| einsum("i,i", [x, x]), &[ones::<u8>([300])], "u8[] 44");
    check_tensors(|[x]| einsum("i->", [x]), &[ones::<u8>([300])], "u8[] 44");
}

#[test]
fn all_operands_are_promoted_before_any_are_joined() {
    let inputs = "i8[1] [100], i8[1] [2], f32[] 1";
    check(|[a, b, c]| einsum("i,i,->", [a, b, c]), inputs, "f32[] 200");
    check(|[a, b, c]| einsum("(i,i),->", [a, b, c]), inputs, "f32[] 200");
    check(|[a, b]| einsum("i,i", [a, b]), "i32[1] [3], f32[1] [2]", "f64[] 6");
    check(|[a, b, c]| einsum(",,", [a, b, c]), "i8[] 2, u8[] 3, f16[] 4", "f16[] 24");
}

#[test]
fn a_path_may_join_three_operands_but_must_finish() {
    fn along(path: &[usize], x: Value) -> Value {
        Einsum::new("ij,jk,kl->il").order(Order::Path(vec![path.to_vec()])).apply([x; 3])
    }
    check(|[x]| along(&[0, 1, 2], x), SHEAR, "i64[2, 2] [[1, 3], [0, 1]]");
    check_refused(|[x]| along(&[0, 1], x), SHEAR, "unfinished");
}

#[test]
fn every_order_gives_the_same_result() {
    for order in [Order::Auto, Order::LeftToRight, Order::Greedy, Order::Optimal] {
        let ring = Einsum::from_labels([[0, 1], [1, 2], [2, 3], [3, 0]], []).order(order);
        let result = jit(move |x: Value| ring.apply([x; 4])).call(tensor(SQUARE));
        assert_eq!(result.unwrap(), Tensor::scalar(833.0));
    }
}

#[test]
fn a_malformed_einsum_is_an_error_of_the_trace() {
    check_refused(|[x]| einsum("ij->k", [x]), SQUARE, "label k");
    check_refused(|[x]| einsum("ij,jk", [x]), SQUARE, "2 operands");
    check_refused(|[x]| einsum("i..j", [x]), SQUARE, "tests/api/einsum.rs");
}

#[test]
fn matmul_takes_vectors_and_broadcasts_batches() {
    let inputs = format!("{SQUARE}, f64[2] [1, 10]");
    check(|[m, v]| m.matmul(v), &inputs, "f64[2] [21, 43]");
    check(|[m, v]| v.matmul(m), &inputs, "f64[2] [31, 42]");
    check(|[_, v]| v.matmul(v), &inputs, "f64[] 101");
    let batched = jit(|(a, b): (Value, Value)| a.matmul(b));
    let product = batched.call((ones::<f32>([5, 1, 2, 3]), ones::<i16>([4, 3, 6]))).unwrap();
    assert_eq!((product.dtype(), product.shape()), (DType::F32, &[5, 4, 2, 6][..]));
}

#[test]
fn the_summed_axes_of_matmul_and_tensordot_never_stretch() {
    let inputs = format!("f64[2, 1] [[1], [2]], {SQUARE}");
    check_refused(|[a, b]| a.matmul(b), &inputs, "matmul: axis 1 of arg0 (f64[2, 1]) is 1");
    check_refused(|[a, b]| a.tensordot(b, [(1, 0)]), &inputs, "tensordot: axis 1 of arg0");
    check_refused(|[a, _]| a.matmul(2.0), &inputs, "no scalar");
}

#[test]
fn tensordot_keeps_the_free_axes_in_order() {
    let inputs = format!("{SQUARE}, f64[3, 2] [[1, 0], [0, 1], [1, 1]]");
    check(|[a, b]| a.tensordot(b, [(0, -1)]), &inputs, "f64[2, 3] [[1, 3, 4], [2, 4, 6]]");
    check(|[a]| a.tensordot(a, [(0, 1), (1, 0)]), SQUARE, "f64[] 29");
    check(|[v]| v.tensordot(v, []), "i8[2] [1, 2]", "i8[2, 2] [[1, 2], [2, 4]]");
}

#[test]
fn trace_widens_and_needs_no_square() {
    check(|[x]| x.trace(0, 1), "i8[2, 2] [[100, 1], [1, 100]]", "i64[] 200");
    check(|[x]| x.trace(-1, 0), "f32[2, 3] [[1, 2, 3], [4, 5, 6]]", "f32[] 6");
    check(|[x]| x.trace(0, 2), "u8[2, 2, 2] [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]", "u64[2] [5, 9]");
    check_refused(|[x]| x.trace(0, -2), SQUARE, "axis 0 is listed twice");
}
