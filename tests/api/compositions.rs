//! Statistics, normalisations and activations. Expected values are PyTorch's.

use tfc::{Axes, Complex, ErrorKind, Tensor, concat, stack};

use crate::{check, check_close, check_fails, check_tensors};

const ROWS: &str = "f64[2, 3] [[1, 2, 4], [1000, 1000, -1000]]";

#[test]
fn softmax_and_its_logarithm_do_not_overflow() {
    let weights =
        "f64[2, 3] [[0.04201006613406605, 0.11419519938459449, 0.8437947344813395], [0.5, 0.5, 0]]";
    check_close(|[x]| x.softmax(-1), ROWS, weights, 1e-14);
    let logs = "f64[2] [-0.16984601955628567, -2000.69314718056]";
    check_close(|[x]| x.log_softmax(1).index(1, 2), ROWS, logs, 1e-14);
    check(|[x]| x.softmax(0), "f16[3] [60000, -inf, 60000]", "f16[3] [0.5, 0, 0.5]");
    check(|[x]| x.softmax(0), "f32[0] []", "f32[0] []");
}

#[test]
fn logsumexp_is_right_at_the_infinities() {
    check_close(
        |[x]| x.logsumexp(1),
        ROWS,
        "f64[2] [4.169846019556286, 1000.6931471805599]",
        1e-14,
    );
    let edges = "f32[4, 2] [[-inf, -inf], [inf, 1], [inf, inf], [nan, inf]]";
    check_close(|[x]| x.logsumexp(1), edges, "f32[4] [-inf, inf, inf, nan]", 0.0);
    check(|[x]| x.logsumexp(Axes::keep(0)), "i8[0, 1] []", "f64[1, 1] [[-inf]]");
}

#[test]
fn variance_takes_two_passes() {
    let far = "f32[3] [10000, 10001, 10002]";
    check(|[x]| x.variance(0), far, "f32[] 0.6666667");
    check(|[x]| x.sample_variance(Axes::keep(0)), far, "f32[1] [1]");
    check_close(|[x]| x.variance(1), ROWS, "f64[2] [1.5555555555555554, 888888.888888889]", 1e-14);
    check_close(|[x]| x.sample_variance(0), "u8[1] [3]", "f64[] nan", 0.0);
    let z = Tensor::from_vec(vec![Complex::new(3.0_f32, 4.0), Complex::new(-3.0, -4.0)], [2]);
    check_tensors(|[z]| z.variance(0), &[z.unwrap()], "f32[] 25");
}

#[test]
fn normalisations() {
    let first = "f64[2] [-1.0690415314502977, 0.70710678118257]";
    check_close(|[x]| x.layer_norm(-1, 1e-5).index(1, 0), ROWS, first, 1e-14);
    let first = "f64[2] [0.3779642030348929, 0.9999999999950001]";
    check_close(|[x]| x.rms_norm(-1, 1e-5).index(1, 0), ROWS, first, 1e-14);
    check(|[x]| x.rms_norm(0, 0), "f16[2] [1024, -1024]", "f16[2] [1, -1]");
}

#[test]
fn activations_keep_their_tails() {
    let x = "f64[4] [-30, -3, 2, 800]";
    let sigmoid = "f64[4] [9.357622968839299e-14, 0.04742587317756678, 0.8807970779778823, 1]";
    check_close(|[x]| x.sigmoid(), x, sigmoid, 1e-14);
    let silu = "f64[4] [-2.8072868906517896e-12, -0.14227761953270035, 1.7615941559557646, 800]";
    check_close(|[x]| x.silu(), x, silu, 1e-14);
    // PyTorch rounds the first of these to zero; it is from `erfc`.
    let gelu = "f64[4] [-1.4720141781446293e-196, -0.004049694094890287, 1.9544997361036416, 800]";
    check_close(|[x]| x.gelu(), x, gelu, 1e-12);
    let approximate = "f64[4] [0, -0.0036373920817729943, 1.954597694087775, 800]";
    check_close(|[x]| x.gelu_tanh(), x, approximate, 1e-12);
    check_close(|[x]| x.sigmoid(), "bf16[3] [-inf, 0, inf]", "bf16[3] [0, 0.5, 1]", 0.0);
    check_close(|[x]| x.relu(), "f32[3] [-inf, nan, 2]", "f32[3] [0, nan, 2]", 0.0);
    check(|[x]| x.relu(), "i8[2] [-1, 1]", "i8[2] [0, 1]");
}

#[test]
fn every_op_names_itself_and_an_axis_that_is_out_of_range() {
    macro_rules! refused {
        ($($op:ident($($argument:expr),*))*) => {$(
            let why = concat!(stringify!($op), ": axis -4 is out of range");
            check_fails(|[x]| x.$op($($argument),*), ROWS, ErrorKind::Axis, why);
        )*};
    }
    refused! {
        sum(-4) max(-4) mean(-4) argmax(-4) cumsum(-4) variance(-4) logsumexp(-4) softmax(-4)
        log_softmax(-4) layer_norm(-4, 0) rms_norm(-4, 0) transpose([0, -4]) trace(0, -4)
        slice(-4, ..) index(-4, 0) flip(-4) squeeze(-4) expand_dims(-4) dilate(-4, 1, 0)
        diagonal(0, 0, -4) take([(-4, 0)]) put([(-4, 0)], 0) index_select(-4, 0) gather(-4, 0)
        index_add(-4, 0, 0) scatter_add(-4, 0, 0) take_along_axis(-4, 0)
    }
    check_fails(|[x]| concat(2, [x]), ROWS, ErrorKind::Axis, "concat: axis 2");
    check_fails(|[x]| stack(3, [x]), ROWS, ErrorKind::Axis, "stack: axis 3");
}
