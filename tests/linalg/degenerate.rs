//! Derivatives at repeated values and at singular matrices.

use tfc::{DType, ErrorKind, Tensor, Value, grad, jit, jvp, linalg};

use crate::{assert_near, matrix, random};

fn gradient(function: fn(Value) -> Value, at: &Tensor) -> Tensor {
    jit(move |a: Value| grad(function)(a)).call(at).unwrap()
}

fn diagonal([a, b, c]: [f64; 3]) -> Tensor {
    matrix([[a, 0.0, 0.0], [0.0, b, 0.0], [0.0, 0.0, c]])
}

fn squares(x: Value) -> Value {
    (x * x).sum_all()
}

#[test]
fn repeated_values_need_no_gap() {
    let (a, twice) = (diagonal([1.0, 1.0, 2.0]), diagonal([2.0, 2.0, 4.0]));
    assert_near(&gradient(|a| squares(linalg::svd(a).1), &a), &twice, 1e-14);
    assert_near(&gradient(|a| squares(linalg::eigh(a).0), &a), &twice, 1e-14);
}

#[test]
fn a_vector_beside_a_repeated_value_has_a_gradient() {
    // The vector is (0, 0, 1), and gains `a[i, 2] / (2 - 1)` in each other entry.
    let (a, slope) =
        (diagonal([1.0, 1.0, 2.0]), matrix([[0.0, 0.0, 1.0], [0.0, 0.0, 1.0], [1.0, 1.0, 0.0]]));
    assert_near(
        &gradient(|a| squares(linalg::eigh(a).1.index(1, -1).sum_all()), &a),
        &slope,
        1e-14,
    );
    let left = |a: Value| squares(linalg::svd((a + a.t()) / 2).0.index(1, 0).sum_all());
    assert_near(&gradient(left, &a), &slope, 1e-14);
}

#[test]
fn values_that_differ_by_rounding_count_as_repeated() {
    // The spaces of the repeated value and of the other one make up the whole.
    let slopes = jit(|(turn, weights): (Value, Value)| {
        let q = linalg::qr(turn).0;
        let a = (q * Value::iota([3], 0).maximum(1)).matmul(q.t());
        let share = |v: Value| (v.matmul(v.t()) * weights).sum_all();
        let repeated = grad(|a: Value| share(linalg::eigh(a).1.slice(1, ..2)))(a);
        (repeated, -grad(|a: Value| share(linalg::eigh(a).1.slice(1, 2..)))(a))
    });
    for seed in 0..20 {
        let [turn, weights] = [seed, seed + 100].map(|seed| random(DType::F64, &[3, 3], seed));
        let (repeated, other) = slopes.call((turn, weights)).unwrap();
        assert_near(&repeated, &other, 1e-13);
    }
}

#[test]
fn the_polar_factor_of_the_identity_has_a_gradient() {
    let corner = |a: Value| {
        let (u, _, vh) = linalg::svd(a);
        u.matmul(vh).index(0, 0).index(0, 1)
    };
    let slope = matrix([[0.0, 0.5, 0.0], [-0.5, 0.0, 0.0], [0.0; 3]]);
    assert_near(&gradient(corner, &diagonal([1.0; 3])), &slope, 1e-14);
}

/// The determinant of three rows, as a polynomial.
fn triple_product(a: Value) -> Value {
    let at = |i: i64, j: i64| a.index(0, i).index(0, j % 3);
    let term = |j| at(0, j) * (at(1, j + 1) * at(2, j + 2) - at(1, j + 2) * at(2, j + 1));
    term(0) + term(1) + term(2)
}

#[test]
fn singular_matrices_have_the_derivatives_of_their_determinant() {
    let both = jit(|a: Value| {
        let ways: [fn(Value) -> Value; 2] = [|a| linalg::det(a), triple_product];
        ways.map(|det| jvp(grad(det), a, Value::constant(&random(DType::F64, &[3, 3], 0))))
    });
    let of_rank_two = matrix([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    let diagonals = [[0.0; 3], [1.0; 3], [0.0, 2.0, 3.0]].map(diagonal);
    for a in [of_rank_two, matrix([[2.0; 3]; 3])].into_iter().chain(diagonals) {
        let [found, expected] = both.call(a).unwrap();
        assert_near(&found.0, &expected.0, 1e-13);
        assert_near(&found.1, &expected.1, 1e-13);
    }
}

#[test]
fn the_logarithm_of_a_zero_determinant_has_no_gradient() {
    let slope = jit(|a: Value| grad(|a: Value| linalg::slogdet(a).1)(a));
    let error = slope.call(diagonal([1.0, 0.0, 2.0])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Check);
    assert!(error.to_string().contains("is singular"), "{error}");
}
