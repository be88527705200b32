//! Operands that cover a dtype: its edge cases, and seeded random values of every magnitude.

use std::f64::consts::{FRAC_PI_2, LN_2};

use fastrand::Rng;
use itertools::Itertools;
use tfc_runtime::{Complex, DType, Scalar, bf16, f16};

use crate::error::format;

/// One list of values for each of `arity` operands: every combination of edge cases, then `count`
/// random ones. A single operand of a 16-bit float takes all its values instead.
pub fn operands(dtype: DType, arity: usize, count: usize) -> Vec<Vec<Scalar>> {
    match (dtype, arity) {
        (DType::F16, 1) => return vec![(0..=u16::MAX).map(|n| f16::from_bits(n).into()).collect()],
        (DType::BF16, 1) => {
            return vec![(0..=u16::MAX).map(|n| bf16::from_bits(n).into()).collect()];
        }
        _ => {}
    }
    let mut operands = random(dtype, arity, count);
    for combination in std::iter::repeat_n(edges(dtype, arity), arity).multi_cartesian_product() {
        operands.iter_mut().zip(combination).for_each(|(operand, edge)| operand.push(edge));
    }
    operands
}

/// `count` random values for each of `arity` operands.
pub fn random(dtype: DType, arity: usize, count: usize) -> Vec<Vec<Scalar>> {
    let rng = &mut Rng::with_seed(0);
    let mut value = || match dtype {
        DType::Bool => Scalar::Bool(rng.bool()),
        _ if dtype.is_integer() => Scalar::Int(rng.i64(..) >> rng.u32(..64)).cast(dtype),
        _ => Scalar::Complex(Complex::new(float(rng, dtype), float(rng, dtype))).cast(dtype),
    };
    (0..arity).map(|_| (0..count).map(|_| value()).collect()).collect()
}

fn float(rng: &mut Rng, dtype: DType) -> f64 {
    let (fraction, top) = format(dtype);
    let mut between_powers =
        |low: i32, high: i32| (1.0 + rng.f64()) * f64::from(rng.i32(low..high)).exp2();
    let [any, moderate, small] = [(1 - top - fraction, top + 1), (-12, 24), (-fraction, 0)]
        .map(|(low, high)| between_powers(low, high));
    let magnitude = match rng.u32(..8) {
        0 => any,
        1 => moderate,
        2 => 1.0 + small * if rng.bool() { 1.0 } else { -1.0 },
        // Where the sine or the cosine vanishes, and where the exponential is finite.
        3 => moderate.ceil() * FRAC_PI_2,
        4 => rng.f64() * f64::from(top + fraction) * LN_2,
        5 => rng.f64() * 30.0,
        6 => rng.f64() * 4.0,
        _ => rng.f64(),
    };
    if rng.bool() { magnitude } else { -magnitude }
}

fn edges(dtype: DType, arity: usize) -> Vec<Scalar> {
    if !dtype.is_float() && !dtype.is_complex() {
        let near_powers = [0, 1, 3, 4, 5, 6, 7, 15, 31, 63].map(|bits| 1_i64 << bits);
        let near_powers =
            near_powers.into_iter().flat_map(|n| [n, n.wrapping_sub(1), n.wrapping_neg()]);
        return near_powers.map(|n| Scalar::Int(n).cast(dtype)).collect();
    }
    let (fraction, top) = format(dtype);
    let (epsilon, least_normal) = (0.5f64.powi(fraction), 0.5f64.powi(top - 1));
    let max = 2f64.powi(top) * (2.0 - epsilon);
    let mut magnitudes = vec![0.0, 1.0, max, f64::INFINITY];
    // Two complex operands have four parts, whose combinations would be too many.
    if !(dtype.is_complex() && arity == 2) {
        magnitudes.extend([
            least_normal * epsilon,
            least_normal,
            epsilon,
            0.5 - epsilon / 4.0,
            0.5,
        ]);
        magnitudes.extend([1.0 - epsilon / 2.0, 1.0 + epsilon, 2.0, 2.5, 3.0, 1.0 / epsilon + 1.0]);
        magnitudes.extend([max.ln() - 0.01, max.ln() + 0.01, max.ln() + LN_2, max.ln() * 2.02]);
        magnitudes.push(max.sqrt() * 2.0);
    }
    let parts = magnitudes.into_iter().flat_map(|x| [x, -x]).chain([f64::NAN]).collect_vec();
    let imaginary = if dtype.is_complex() { parts.clone() } else { vec![0.0] };
    let numbers = parts.into_iter().cartesian_product(imaginary);
    numbers.map(|(re, im)| Scalar::Complex(Complex::new(re, im)).cast(dtype)).collect()
}
