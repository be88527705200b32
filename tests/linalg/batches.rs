//! Leading axes, broadcasting and `vmap`.

use tfc::linalg::{self, Triangle};
use tfc::{DType, Value, grad, hessian, jit, jvp, stack, vmap};

use crate::{assert_near, random};

fn everything((a, b): (Value, Value)) -> Vec<Value> {
    let ((u, s, vh), (q, r), (rows, lower, upper)) = (linalg::svd(b), linalg::qr(b), linalg::lu(b));
    let ((w, v), (sign, log)) = (linalg::eigh(a), linalg::slogdet(a));
    let l = linalg::cholesky(a.matmul(a.adjoint()));
    let (x, y) = (linalg::solve(a, b), linalg::triangular_solve(a, b, Triangle::Upper));
    vec![u, s, vh, q, r, rows, lower, upper, w, v, sign, log, linalg::det(a), l, x, y]
}

#[test]
fn vmap_agrees_with_a_loop() {
    let both = jit(|(a, b): (Value, Value)| {
        let (first_a, first_b) = (a.index(0, 0), b.index(0, 0));
        let mapped = [
            vmap(everything)((a, b)),
            vmap(|a| everything((a, first_b)))(a),
            vmap(|b| everything((first_a, b)))(b),
        ];
        let looped = [(1, 1), (1, 0), (0, 1)].map(|(i, j)| {
            let members =
                [everything((first_a, first_b)), everything((a.index(0, i), b.index(0, j)))];
            members[0].iter().zip(&members[1]).map(|(&x, &y)| stack(0, [x, y])).collect::<Vec<_>>()
        });
        (mapped.concat(), looped.concat())
    });
    let (a, b) = (random(DType::C128, &[2, 4, 3, 3], 1), random(DType::C128, &[2, 4, 3, 2], 2));
    let (mapped, looped) = both.call((a, b)).unwrap();
    mapped.iter().zip(&looped).for_each(|(x, y)| assert_near(x, y, 1e-10));
}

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

#[test]
fn hessians_batch_the_derivatives() {
    let loss = |a: Value| {
        let spectra = linalg::svd(a).1 * linalg::eigh(a).0;
        let solved = linalg::solve(a, linalg::qr(a).1 + linalg::lu(a).2);
        (spectra + solved).sum_all() + linalg::det(a) * linalg::slogdet(a).1
    };
    let both = jit(move |(a, direction): (Value, Value)| {
        (hessian(loss)(a).tensordot(direction, [(2, 0), (3, 1)]), jvp(grad(loss), a, direction).1)
    });
    let [a, direction] = [1, 2].map(|seed| random(DType::F64, &[3, 3], seed));
    let (whole, along) = both.call((a, direction)).unwrap();
    assert_near(&whole, &along, 1e-8);
}
