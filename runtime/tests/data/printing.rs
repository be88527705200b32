//! Every expected text here is what NumPy 2 prints for the same array.

use tfc_runtime::{Complex, DType, Element, Tensor, f16};

use crate::iota;

#[track_caller]
fn check<T: Element>(elements: &[T], expected: &str) {
    let vector = Tensor::from_vec(elements.to_vec(), [elements.len()]).unwrap();
    assert_eq!(vector.to_string(), expected);
}

#[test]
fn elements_line_up() {
    check(&[true, false], "[ True False]");
    check(&[1, -20, 300], "[  1 -20 300]");
    check(&[1.0, -2.5, 100.125], "[  1.     -2.5   100.125]");
    check(&[Complex::new(1.0, -2.5), Complex::new(-3.0, 4.0)], "[ 1.-2.5j -3.+4.j ]");
    check(&[1.0, f64::NAN, f64::NEG_INFINITY], "[  1.  nan -inf]");
}

#[test]
fn floats_show_the_digits_that_identify_them_up_to_eight() {
    check(&[1.0 / 3.0, 0.1], "[0.33333333 0.1       ]");
    check(&[0.1f32, 1.0 / 3.0], "[0.1        0.33333334]");
    check(&[f16::from_f32(0.1), f16::PI], "[0.1  3.14]");
}

#[test]
fn extreme_or_distant_magnitudes_get_exponents() {
    check(&[1.0, 1000.0], "[   1. 1000.]");
    check(&[1.0, 1001.0], "[1.000e+00 1.001e+03]");
    check(&[0.0, -1e-5], "[ 0.e+00 -1.e-05]");
    check(&[1e100, 1.5], "[1.0e+100 1.5e+000]");
    check(&[1e6f32], "[1.e+06]");
}

#[test]
fn rank_zero_prints_as_a_bare_number() {
    assert_eq!(Tensor::scalar(2.0).to_string(), "2.0");
    assert_eq!(Tensor::scalar(1.0 / 3.0).to_string(), "0.3333333333333333");
    assert_eq!(Tensor::scalar(1e16).to_string(), "1e+16");
    assert_eq!(Tensor::scalar(Complex::new(1.0, -0.5)).to_string(), "(1-0.5j)");
    assert_eq!(Tensor::scalar(Complex::new(0.0, 2.0)).to_string(), "2j");
}

#[test]
fn axes_nest_and_long_rows_wrap() {
    assert_eq!(iota(DType::U8, &[2, 2, 2]).to_string(), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]");
    let wrapped = "\
[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
 24 25]";
    assert_eq!(iota(DType::U8, &[26]).to_string(), wrapped);
}

#[test]
fn large_tensors_are_summarised() {
    let summary = "\
[[   0    1    2 ...  197  198  199]
 [ 200  201  202 ...  397  398  399]
 [ 400  401  402 ...  597  598  599]
 ...
 [ 800  801  802 ...  997  998  999]
 [1000 1001 1002 ... 1197 1198 1199]
 [1200 1201 1202 ... 1397 1398 1399]]";
    assert_eq!(iota(DType::I32, &[7, 200]).to_string(), summary);
    assert_eq!(Tensor::scalar(1).broadcast_to([1 << 50]).unwrap().to_string(), "[1 1 1 ... 1 1 1]");
}

#[test]
fn debug_adds_the_dtype_and_shape() {
    assert_eq!(format!("{:?}", iota(DType::BF16, &[2])), "bf16[2] [0. 1.]");
    assert_eq!(format!("{:?}", iota(DType::I8, &[2, 1])), "i8[2, 1]\n[[0]\n [1]]");
    assert_eq!(format!("{:?}", iota(DType::F32, &[0, 3])), "f32[0, 3] []");
}
