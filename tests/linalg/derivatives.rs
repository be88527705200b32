//! Both modes against finite differences, to second order, real and complex.

use tfc::linalg::{self, Triangle};
use tfc::{Backend, DType, Options, Value, grad, jit};

use crate::harness::{Case, Input, Sizes};
use crate::{assert_near, noise, random, tensor};

type Function = fn(&[Value]) -> Vec<Value>;

/// Matrices whose values lie well apart, and away from zero. Each has large elements on a diagonal
/// that is upside down if `needs_pivots`.
fn separated(dtype: DType, shape: [usize; 3], needs_pivots: bool) -> Input {
    Input::new(move |rng| {
        tensor(dtype, &shape, |i| {
            let row = if needs_pivots { shape[1] - 1 - i[1] } else { i[1] };
            noise(rng) * 0.3 + if row == i[2] { 1.5 * (row + 1) as f64 } else { 0.0 }
        })
    })
}

/// Checks `function` of such matrices, and of right-hand sides if there are `sides`.
fn check(name: &str, shapes: &[[usize; 2]], needs_pivots: bool, sides: bool, function: Function) {
    for (seed, &[m, n]) in (0..).zip(shapes) {
        for (dtype, sizes) in [(DType::F64, Sizes::Symbolic), (DType::C128, Sizes::Static)] {
            let mut inputs = vec![separated(dtype, [2, m, n], needs_pivots)];
            inputs.extend(sides.then(|| Input::any(dtype, &[2, m, 4])));
            let case = Case::new(format!("{name} of {dtype}[{m}, {n}]"), inputs, function);
            case.check(seed, Backend::Interpreter, sizes);
        }
    }
}

const SQUARE: &[[usize; 2]] = &[[3, 3]];
const ANY: &[[usize; 2]] = &[[3, 3], [4, 3], [3, 4]];

#[test]
fn svd() {
    check("svd", ANY, true, false, |x| {
        let (u, s, vh) = linalg::svd(x[0]);
        vec![s, (u * s.sin().expand_dims(-2)).matmul(vh), (u * u.conj()).real()]
    });
}

#[test]
fn eigh() {
    check("eigh", SQUARE, false, false, |x| {
        let (w, v) = linalg::eigh(x[0]);
        vec![w, (v * w.sin().expand_dims(-2)).matmul(v.adjoint())]
    });
}

#[test]
fn qr() {
    check("qr", ANY, true, false, |x| <[_; 2]>::from(linalg::qr(x[0])).into());
}

#[test]
fn lu() {
    check("lu", ANY, true, false, |x| <[_; 3]>::from(linalg::lu(x[0]))[1..].into());
}

#[test]
fn cholesky() {
    check("cholesky", SQUARE, false, false, |x| vec![linalg::cholesky(x[0])]);
}

#[test]
fn solves() {
    check("solve", SQUARE, true, true, |x| vec![linalg::solve(x[0], x[1])]);
    check("triangular_solve", SQUARE, false, true, |x| {
        [Triangle::Lower, Triangle::UnitUpper]
            .map(|part| linalg::triangular_solve(x[0], x[1], part))
            .into()
    });
}

#[test]
fn determinants() {
    check("det", &[[3, 3], [1, 1]], true, false, |x| {
        let (sign, log) = linalg::slogdet(x[0]);
        vec![linalg::det(x[0]), sign, log]
    });
}

#[test]
fn empty_matrices() {
    let all = |x: &[Value]| {
        let (a, square) = (x[0], x[0].slice(1, ..0));
        let (w, l) = (linalg::eigh(square).0, linalg::cholesky(square));
        let factors = [linalg::svd(a).2, linalg::qr(a).1, linalg::lu(a).2];
        [factors, [w, l, linalg::solve(square, a)]]
            .concat()
            .into_iter()
            .chain([linalg::det(square)])
            .collect()
    };
    let case = Case::new("every op", [Input::any(DType::F64, &[0, 2])], all);
    case.check(0, Backend::Cranelift, Sizes::Static);
}

#[test]
fn one_native_gradient_serves_every_shape() {
    let slope = |a: Value| {
        let loss = |a: Value| {
            let ((u, _, vh), (q, r), (_, l, upper)) =
                (linalg::svd(a), linalg::qr(a), linalg::lu(a));
            [u.matmul(vh), q, r, l, upper]
                .into_iter()
                .fold(Value::from(0), |sum, x| sum + x.sin().sum_all())
        };
        grad(loss)(a)
    };
    let native = jit(slope).with_dynamic_axes("arg", [(0, "m"), (1, "n")]);
    let interpreted = jit(slope).with_options(Options::new().backend(Backend::Interpreter));
    for shape in [[3, 3], [5, 2], [2, 5], [1, 1], [0, 3], [3, 0]] {
        let a = random(DType::F64, &shape, 1);
        assert_near(&native.call(&a).unwrap(), &interpreted.call(&a).unwrap(), 1e-10);
    }
}
