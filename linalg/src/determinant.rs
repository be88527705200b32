//! Determinants, and their gradient.

use faer::MatRef;
use faer::traits::math_utils::{abs, conj, from_f64, from_real, min_positive, mul_real, one, zero};

use crate::matrix::{self, Number, is_zero};
use crate::{Matrix, Outcome, SingularVectors, lu, spectral};

/// Pivots that differ by less than this factor give an accurate inverse.
const PIVOT_RANGE: f64 = 1e4;

pub(crate) fn det<T: Number>(a: Matrix<T>) -> Outcome<T> {
    matrix::finite(a)?;
    let factors = lu::Factors::of(a.view())?;
    Ok(plain_product(&factors).unwrap_or_else(|| {
        let (sign, log) = polar_product(&factors);
        mul_real(&sign, &from_f64(log.exp()))
    }))
}

pub(crate) fn slogdet<T: Number>(a: Matrix<T>) -> Outcome<(T, T::Real)> {
    matrix::finite(a)?;
    let (sign, log) = polar_product(&lu::Factors::of(a.view())?);
    Ok((sign, from_f64(log)))
}

pub(crate) fn adjugate<T: Number>(a: Matrix<T>, adjugate: &mut [T]) -> Outcome {
    matrix::finite(a)?;
    let factors = lu::Factors::of(a.view())?;
    let sizes = || pivots(&factors).map(|pivot| -> f64 { abs(&pivot).into() });
    let is_regular = sizes().fold(0.0, f64::max) < sizes().fold(f64::MAX, f64::min) * PIVOT_RANGE;
    let Some(det) = plain_product(&factors).filter(|_| is_regular) else {
        return adjugate_of_any(a, adjugate);
    };
    let mut scaled_inverse = matrix::zeros(a.rows, a.rows)?;
    (0..a.rows).for_each(|i| scaled_inverse[(i, i)] = det);
    factors.solve(scaled_inverse.as_mut());
    matrix::store(scaled_inverse.as_ref(), adjugate);
    Ok(())
}

/// `adj(U S Vᴴ) = det(U) det(Vᴴ) V adj(S) Uᴴ`, which divides by nothing.
fn adjugate_of_any<T: Number>(a: Matrix<T>, adjugate: &mut [T]) -> Outcome {
    let n = a.rows;
    let (mut u, mut vh) = (vec![zero::<T>(); n * n], vec![zero::<T>(); n * n]);
    let mut s = vec![zero::<T::Real>(); n];
    spectral::svd(a, &mut s, SingularVectors { u: Some(&mut u), vh: Some(&mut vh), full: false })?;
    let phase = det(Matrix { elements: &u, ..a })? * det(Matrix { elements: &vh, ..a })?;
    for (i, row) in vh.chunks_mut(n.max(1)).enumerate() {
        let others = s.iter().enumerate().filter(|&(j, _)| j != i);
        let log: f64 = others.map(|(_, &s)| f64::ln(s.into())).sum();
        let weight = mul_real(&phase, &from_f64(log.exp()));
        row.iter_mut().for_each(|x| *x *= conj(&weight));
    }
    let [u, vh] = [&u, &vh].map(|elements| MatRef::from_row_major_slice(elements, n, n));
    matrix::store(matrix::product::<T>(vh.adjoint(), u.adjoint())?.as_ref(), adjugate);
    Ok(())
}

/// The diagonal of U, negated where rows were exchanged.
fn pivots<T: Number>(factors: &lu::Factors<T>) -> impl Iterator<Item = T> {
    factors.swaps.iter().enumerate().map(|(step, &other)| {
        let pivot = factors.packed[(step, step)];
        if other == step { pivot } else { -pivot }
    })
}

/// The determinant, unless a partial product is zero or leaves the normal range.
fn plain_product<T: Number>(factors: &lu::Factors<T>) -> Option<T> {
    pivots(factors).try_fold(one::<T>(), |product, pivot| {
        let size = abs(&(product * pivot));
        (size >= min_positive() && f64::is_finite(size.into())).then_some(product * pivot)
    })
}

/// The sign of the determinant, and the logarithm of its magnitude.
fn polar_product<T: Number>(factors: &lu::Factors<T>) -> (T, f64) {
    if pivots(factors).any(is_zero) {
        return (zero(), f64::NEG_INFINITY);
    }
    pivots(factors).fold((one(), 0.0), |(sign, log), pivot| {
        let size = abs(&pivot);
        (sign * pivot.over(from_real(&size)), log + f64::ln(size.into()))
    })
}
