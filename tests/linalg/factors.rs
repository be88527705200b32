//! Each op gives what defines it, in every dtype, on plain and on awkward matrices. Sizes are
//! symbolic, and the residuals are computed in `c128`.

use tfc::linalg::{self, Triangle};
use tfc::{DType, Tensor, Value, jit, stack};

use crate::{DTYPES, Number, assert_near, matrix, noise, random, tensor};

/// faer and the kernels change their methods at 16, 32 and 128, and where one side is twice the other.
const SHAPES: [(usize, usize); 16] = [
    (0, 0),
    (0, 3),
    (3, 0),
    (1, 1),
    (1, 4),
    (4, 1),
    (2, 2),
    (3, 3),
    (5, 4),
    (4, 7),
    (11, 11),
    (40, 40),
    (90, 35),
    (35, 90),
    (70, 50),
    (131, 131),
];

/// Matrices that are hard in different ways. The last one is plain.
fn samples(dtype: DType, m: usize, n: usize) -> Tensor {
    let mut rng = fastrand::Rng::with_seed((m * 1000 + n) as u64);
    let vectors: Vec<_> = (0..2 * (m + n)).map(|_| noise(&mut rng)).collect();
    let extreme = if dtype.real() == DType::F32 { 1e30 } else { 1e140 };
    tensor(dtype, &[11, m, n], |at| {
        let (i, j, x) = (at[1], at[2], noise(&mut rng));
        let only = |condition: bool| f64::from(condition);
        match at[0] {
            0 => Number::ZERO,
            1 => Number::ONE,
            2 => only(i == j).into(),
            3 => only(i + 1 == j).into(),
            4 => vectors[i] * vectors[m + j].re + vectors[m + n + i] * vectors[2 * m + n + j].re,
            5 => x * 0.3_f64.powi((i + j) as i32),
            6 => x * only(rng.u8(..8) == 0),
            7 => (only(i % 3 == j % 3) + only(i == j)).into(),
            8 => x * extreme,
            9 => x / extreme,
            _ => x,
        }
    })
}

fn wide(x: Value) -> Value {
    x.cast(DType::C128)
}

/// The Frobenius norm of each matrix.
fn norm(x: Value) -> Value {
    let size = wide(x).abs();
    (size * size).sum([-2, -1]).sqrt()
}

/// How far `x` is from `target`, relative to `scale`.
fn distance(x: Value, target: Value, scale: Value) -> Value {
    norm(x - wide(target)) / scale.maximum(1e-300)
}

/// How far the columns of `q` are from being orthonormal, for each of them.
fn skew(q: Value) -> Value {
    let identity = Value::eye(DType::C128, q.dim(-1));
    distance(wide(q).adjoint().matmul(wide(q)), identity, norm(identity))
}

/// Infinite for each matrix in which anything is `wrong`.
fn never(wrong: Value) -> Value {
    wrong.any([-2, -1]).select(f64::INFINITY, 0.0)
}

/// Whether any value is below an earlier one.
fn descends(values: Value) -> Value {
    values.less(values.cummax(-1)).expand_dims(-1)
}

/// Checks that each of the `errors` of a stack of matrices is mere rounding.
fn check(is_square: bool, errors: fn(Value) -> Vec<Value>) {
    let errors = jit(move |a: Value| stack(1, errors(a)))
        .with_dynamic_axes("arg", [(0, "b"), (1, "m"), (2, if is_square { "m" } else { "n" })]);
    for dtype in DTYPES {
        let epsilon = if dtype.real() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        for (m, n) in SHAPES.into_iter().filter(|(m, n)| m == n || !is_square) {
            let found = errors.call(samples(dtype, m, n));
            let found = found.unwrap_or_else(|error| panic!("{dtype}[{m}, {n}]: {error}"));
            let bound = epsilon * (8 + m.max(n)) as f64;
            let is_small = found.to_vec::<f64>().unwrap().iter().all(|&error| error <= bound);
            assert!(is_small, "{dtype}[{m}, {n}]: some errors are above {bound:e}\n{found}");
        }
        assert!(errors.call(random(dtype, &[0, 2, 2], 0)).unwrap().is_empty());
    }
}

#[test]
fn svd() {
    check(false, |a| {
        let (u, s, vh) = linalg::svd(a);
        let product = (wide(u) * s.expand_dims(-2)).matmul(wide(vh));
        let disorder = never(descends(-s) | s.less(0).expand_dims(-1));
        vec![distance(product, a, norm(a)), skew(u), skew(vh.adjoint()), disorder]
    });
}

#[test]
fn singular_values_alone() {
    check(false, |a| {
        let (alone, (u, _, vh)) = (linalg::svd(a).1, linalg::svd(-a));
        let s = -wide(u).adjoint().matmul(wide(a)).matmul(wide(vh).adjoint()).diagonal(0, -2, -1);
        vec![distance(s.expand_dims(-1), alone.expand_dims(-1), norm(a))]
    });
}

#[test]
fn eigh() {
    check(true, |a| {
        let ((w, v), alone) = (linalg::eigh(a), linalg::eigh(-a).0);
        let product = (wide(v) * w.expand_dims(-2)).matmul(wide(v).adjoint());
        let mirrored = distance(-alone.flip(-1).expand_dims(-1), w.expand_dims(-1), norm(a));
        let hermitian = (wide(a) + wide(a).adjoint()) / 2;
        vec![distance(product, hermitian, norm(a)), skew(v), never(descends(w)), mirrored]
    });
}

#[test]
fn qr() {
    check(false, |a| {
        let (q, r) = linalg::qr(a);
        let diagonal = r.tril(0);
        let misshapen = never(r.tril(-1).not_equal(0) | diagonal.not_equal(diagonal.real().abs()));
        vec![distance(wide(q).matmul(wide(r)), a, norm(a)), skew(q), misshapen]
    });
}

#[test]
fn lu() {
    check(false, |a| {
        let (rows, l, u) = linalg::lu(a);
        let permuted = a.take_along_axis(-2, rows.expand_dims(-1));
        let repeated = rows.expand_dims(-1).equal(rows.expand_dims(-2)).triu(1);
        let shapes = never(l.triu(1).not_equal(0) | l.abs().greater(1.5)) + norm(u.tril(-1));
        vec![distance(wide(l).matmul(wide(u)), permuted, norm(a)), never(repeated), shapes]
    });
}

/// A well-conditioned matrix that has the pattern of `a`.
fn regular(a: Value) -> Value {
    let scaled = wide(a) / norm(a).maximum(1e-300).expand_dims(-1).expand_dims(-1);
    (scaled + 2 * Value::eye(DType::F64, a.dim(-1))).cast(a.dtype())
}

#[test]
fn cholesky() {
    check(true, |a| {
        let (a, l) = (wide(regular(a)), wide(linalg::cholesky(regular(a))));
        vec![distance(l.matmul(l.adjoint()), (a + a.adjoint()) / 2, norm(a)), norm(l.triu(1))]
    });
}

#[test]
fn solves() {
    check(true, |b| {
        let a = regular(b);
        let one = Value::eye(a.dtype(), a.dim(-1));
        let residual = |a: Value, x: Value| distance(wide(a).matmul(wide(x)), b, norm(b));
        let triangles = [
            (Triangle::Lower, a.tril(0)),
            (Triangle::Upper, a.triu(0)),
            (Triangle::UnitLower, a.tril(-1) + one),
            (Triangle::UnitUpper, a.triu(1) + one),
        ];
        let errors =
            triangles.map(|(part, read)| residual(read, linalg::triangular_solve(a, b, part)));
        // Upside down, it needs pivots.
        [&errors[..], &[residual(a.flip(-2), linalg::solve(a.flip(-2), b))]].concat()
    });
}

#[test]
fn determinants_multiply() {
    let both = jit(|(a, b): (Value, Value)| {
        let (sign, log) = linalg::slogdet(a.matmul(b));
        (linalg::det(a) * linalg::det(b), linalg::det(a.matmul(b)), sign * log.exp())
    });
    for dtype in DTYPES {
        let (a, b) = (random(dtype, &[6, 4, 4], 1), random(dtype, &[6, 4, 4], 2));
        let (product, det, polar) = both.call((a, b)).unwrap();
        let tolerance = if dtype.real() == DType::F32 { 1e-4 } else { 1e-12 };
        assert_near(&det, &product, tolerance);
        assert_near(&polar, &product, tolerance);
    }
}

#[test]
fn known_determinants() {
    let all = jit(|a: Value| {
        let (sign, log) = linalg::slogdet(a);
        stack(0, [linalg::det(a), sign, log])
    })
    .with_dynamic_axes("arg", [(0, "n"), (1, "n")]);
    let of = |a: Tensor| all.call(a).unwrap().to_vec::<f64>().unwrap();
    assert_eq!(of(matrix([[0.0, 2.0], [1.0, 5.0]])), [-2.0, -1.0, 2.0_f64.ln()]);
    assert_eq!(of(matrix([[49.0; 3]; 3])), [0.0, 0.0, f64::NEG_INFINITY]);
    assert_eq!(of(matrix::<0, 0>([])), [1.0, 1.0, 0.0]);
    // The product of the first two pivots is out of range.
    let det = of(matrix([[1e200, 0.0, 0.0], [0.0, 1e200, 0.0], [0.0, 0.0, -1e-300]]))[0];
    assert!((det / -1e100 - 1.0).abs() < 1e-12, "{det}");
}

#[test]
fn a_tall_matrix_keeps_its_small_directions() {
    let a = Tensor::from_fn([4096, 2], |i| 1.0 + (i[1] * (i[0] % 2)) as f32 / 1024.0).unwrap();
    let small =
        jit(|a: Value| (linalg::qr(a).1.index(0, 1).index(0, 1), linalg::svd(a).1.index(0, 1)));
    let (r, s) = small.call(a).unwrap();
    assert_near(&r, &Tensor::scalar(1.0_f32 / 32.0), 1e-4);
    assert_near(&s, &Tensor::scalar(0.5_f32.sqrt() / 32.0), 1e-4);
}

#[test]
fn other_dtypes_are_widened() {
    let det = jit(|a: Value| (linalg::det(a), linalg::det(a.cast(DType::F16))));
    let (of_integers, of_halves) =
        det.call(Tensor::from_vec(vec![2, 1, 1, 3], [2, 2]).unwrap()).unwrap();
    assert_near(&of_integers, &Tensor::scalar(5.0), 0.0);
    assert_near(&of_halves, &Tensor::scalar(5.0_f32), 0.0);
}
