//! Singular values and Hermitian eigenvalues.

use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::perm::swap_cols_idx;
use faer::traits::math_utils::{from_f64, min_positive, mul_real, real};
use faer::{Auto, Mat, MatRef, Par, unzip, zip};

use crate::matrix::{self, Number};
use crate::{Failure, Matrix, Outcome, qr};

/// Where the singular vectors go, if they are wanted.
pub struct SingularVectors<'a, T> {
    /// The left ones, as columns.
    pub u: Option<&'a mut [T]>,
    /// The conjugates of the right ones, as rows.
    pub vh: Option<&'a mut [T]>,
    /// Whether both matrices are square. Otherwise there is one vector for each value.
    pub full: bool,
}

pub(crate) fn svd<T: Number>(
    a: Matrix<T>,
    s: &mut [T::Real],
    vectors: SingularVectors<T>,
) -> Outcome {
    matrix::finite(a)?;
    // If `aᵀ = L S Rᴴ`, then `a = conj(R) S Lᵀ`.
    let is_wide = a.rows < a.columns;
    let SingularVectors { u, vh, full } = vectors;
    let (tall, to_left, to_right) =
        if is_wide { (a.view().transpose(), vh, u) } else { (a.view(), u, vh) };
    let (m, n) = tall.shape();
    let mut tall = matrix::copy(tall)?;
    let unit = normalise(&mut tall);

    let identity_for = |to: &Option<_>, rows, columns| {
        to.as_ref().map(|_| matrix::identity::<T>(rows, columns)).transpose()
    };
    let mut left = identity_for(&to_left, m, if full { m } else { n })?;
    let mut right = identity_for(&to_right, n, n)?;
    if m >= 2 * n {
        let factors = qr::Factors::of(tall)?;
        let mut corner = identity_for(&to_left, n, n)?;
        iterate(factors.r()?.as_ref(), s, corner.as_mut(), right.as_mut())?;
        if let Some((left, corner)) = left.as_mut().zip(corner) {
            left.get_mut(..n, ..n).copy_from(corner.as_ref());
            factors.apply(left.as_mut())?;
        }
    } else {
        iterate(tall.as_ref(), s, left.as_mut(), right.as_mut())?;
    }

    s.iter_mut().for_each(|s| *s *= unit);
    if let Some((left, to)) = left.zip(to_left) {
        matrix::store(if is_wide { left.transpose() } else { left.as_ref() }, to);
    }
    if let Some((right, to)) = right.zip(to_right) {
        matrix::store(if is_wide { right.conjugate() } else { right.adjoint() }, to);
    }
    Ok(())
}

/// `a = u s vᴴ`
fn iterate<'a, T: Number>(
    a: MatRef<T>,
    s: &mut [T::Real],
    mut u: Option<&'a mut Mat<T>>,
    mut v: Option<&'a mut Mat<T>>,
) -> Outcome {
    let wanted = |vectors: &Option<&mut Mat<T>>| match vectors {
        None => ComputeSvdVectors::No,
        Some(vectors) if vectors.ncols() == s.len() => ComputeSvdVectors::Thin,
        Some(_) => ComputeSvdVectors::Full,
    };
    // This keeps faer from starting with its own QR.
    let params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
    let (m, n) = a.shape();
    let need = svd::svd_scratch::<T>(m, n, wanted(&u), wanted(&v), Par::Seq, params.into());
    let (mut scratch, mut values) = (matrix::scratch(need)?, Diag::<T>::zeros(n));
    let [left, right] = [&mut u, &mut v].map(|vectors| vectors.as_deref_mut().map(Mat::as_mut));
    svd::svd(a, values.as_mut(), left, right, Par::Seq, MemStack::new(&mut scratch), params.into())
        .map_err(|_| Failure::NoConvergence)?;
    s.iter_mut().enumerate().for_each(|(i, s)| *s = real(&values[i]));

    // Divide and conquer can leave values out of order, as it does for a large matrix of ones.
    for i in 0..n {
        let largest = (i..n).fold(i, |largest, j| if s[j] > s[largest] { j } else { largest });
        if largest != i {
            s.swap(i, largest);
            for vectors in [&mut u, &mut v].into_iter().flatten() {
                swap_cols_idx(vectors.as_mut(), i, largest);
            }
        }
    }
    Ok(())
}

pub(crate) fn eigh<T: Number>(a: Matrix<T>, w: &mut [T::Real], v: Option<&mut [T]>) -> Outcome {
    let (n, mut lower) = (a.rows, matrix::hermitian(a)?);
    if n == 0 {
        return Ok(());
    }
    let unit = normalise(&mut lower);
    let mut vectors = v.as_ref().map(|_| matrix::zeros::<T>(n, n)).transpose()?;
    let wanted = if v.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let need = evd::self_adjoint_evd_scratch::<T>(n, wanted, Par::Seq, Default::default());
    let (mut scratch, mut values) = (matrix::scratch(need)?, Diag::<T>::zeros(n));
    let (to, stack) = (vectors.as_mut().map(Mat::as_mut), MemStack::new(&mut scratch));
    evd::self_adjoint_evd(lower.as_ref(), values.as_mut(), to, Par::Seq, stack, Default::default())
        .map_err(|_| Failure::NoConvergence)?;
    w.iter_mut().enumerate().for_each(|(i, w)| *w = real(&values[i]) * unit);
    if let Some((vectors, to)) = vectors.zip(v) {
        matrix::store(vectors.as_ref(), to);
    }
    Ok(())
}

/// Divides `a` by a power of two near its largest element, so that no square leaves the range of
/// its type. Gives that power.
fn normalise<T: Number>(a: &mut Mat<T>) -> T::Real {
    let (largest, tiny): (f64, f64) = (a.norm_max().into(), min_positive::<T::Real>().into());
    let unit = largest.log2().round().clamp(tiny.log2(), -tiny.log2()).round().exp2();
    let scale = from_f64::<T::Real>(unit.recip());
    zip!(a.as_mut()).for_each(|unzip!(x)| *x = mul_real(x, &scale));
    from_f64(unit)
}
