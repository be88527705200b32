//! Einsums whose sum and product are other operations.

use tfc::{Einsum, ErrorKind, Semiring, Value};

use crate::{check, check_close, check_fails};

fn over<const N: usize>(semiring: Semiring, expression: &str, operands: [Value; N]) -> Value {
    Einsum::new(expression).semiring(semiring).apply(operands)
}

#[test]
fn shortest_paths_best_scores_and_likeliest_outcomes() {
    let lengths = "f32[3, 3] [[0, 1, inf], [inf, 0, 2], [4, inf, 0]]";
    let shortest = "f32[3, 3] [[0, 1, 3], [6, 0, 2], [4, 5, 0]]";
    check(|[d]| over(Semiring::MinPlus, "ij,jk,kl->il", [d; 3]), lengths, shortest);
    let inputs = "f64[2, 2] [[0.5, 0.25], [0, 1]], f64[2] [0.5, 2]";
    check(|[a, v]| over(Semiring::MaxPlus, "ij,j->i", [a, v]), inputs, "f64[2] [2.25, 3]");
    check(|[a, v]| over(Semiring::MaxTimes, "ij,j->i", [a, v]), inputs, "f64[2] [0.5, 2]");
}

#[test]
fn a_sum_of_logarithms_does_not_overflow() {
    let dot = |[a, b]: [Value; 2]| over(Semiring::LogSumExp, "i,i", [a, b]);
    let inputs = "f64[3] [1000, 999, -inf], f64[3] [1000, 1001, 0]";
    check_close(dot, inputs, "f64[] 2000.6931471805599", 1e-15);
    check(dot, "f64[1] [-inf], f64[1] [-inf]", "f64[] -inf");
}

#[test]
fn each_semiring_has_its_own_zero() {
    check(|[x]| over(Semiring::MinPlus, "i->", [x]), "f32[0] []", "f32[] inf");
    check(|[x]| over(Semiring::MaxTimes, "i->", [x]), "f32[0] []", "f32[] 0");
    let diagonal = "f32[2, 2] [[1, -inf], [-inf, 2]]";
    check(|[x]| over(Semiring::MaxPlus, "i->ii", [x]), "f32[2] [1, 2]", diagonal);
}

#[test]
fn integers_become_floats_and_complex_numbers_are_refused() {
    let best = |[a, b]: [Value; 2]| over(Semiring::MaxPlus, "i,i", [a, b]);
    check(best, "i8[2] [100, 1], i8[2] [100, 2]", "f64[] 200");
    check_fails(best, "c64[0] [], f32[0] []", ErrorKind::Type, "c64");
}
