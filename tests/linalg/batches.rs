//! Leading axes and broadcasting.

use tfc::{DType, Value, jit, linalg};

use crate::random;

#[test]
fn solves_broadcast() {
    let residual = jit(|(a, b): (Value, Value)| {
        let x = linalg::solve(a, b);
        let product =
            if b.rank() == 1 { a.matmul(x.expand_dims(-1)).squeeze(-1) } else { a.matmul(x) };
        (x, (product - b).abs().max(..))
    });
    let cases: [[&[usize]; 3]; 5] = [
        [&[3, 3], &[3], &[3]],
        [&[4, 3, 3], &[3], &[4, 3]],
        [&[4, 3, 3], &[3, 2], &[4, 3, 2]],
        [&[3, 3], &[5, 4, 3, 2], &[5, 4, 3, 2]],
        [&[1, 4, 3, 3], &[2, 5, 1, 3, 2], &[2, 5, 4, 3, 2]],
    ];
    for [a, b, shape] in cases {
        let (x, error) =
            residual.call((random(DType::F64, a, 1), random(DType::C64, b, 2))).unwrap();
        assert_eq!((x.dtype(), x.shape()), (DType::C128, shape));
        assert!(error.item::<f64>().unwrap() < 1e-12, "{error}");
    }
}
