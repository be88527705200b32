//! Operands, and the column-major working copies that faer is quickest on.

use std::ops::{Add, Mul, Neg, Sub};

use faer::dyn_stack::{MemBuffer, StackReq};
use faer::linalg::matmul::matmul;
use faer::traits::math_utils::{absmax, from_real, imag, is_finite, one, real, zero};
use faer::traits::{ComplexField, Conjugate};
use faer::{Accum, Mat, MatMut, MatRef, Par, c32, c64};

use crate::{Failure, Outcome};

/// A row-major matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    /// `rows × columns` elements.
    pub elements: &'a [T],
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
}

impl<'a, T> Matrix<'a, T> {
    pub(crate) fn view(self) -> MatRef<'a, T> {
        MatRef::from_row_major_slice(self.elements, self.rows, self.columns)
    }
}

/// An element.
pub(crate) trait Number:
    ComplexField<Real: Copy + Into<f64>>
    + Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    /// Division that neither overflows nor underflows on the way.
    fn over(self, divisor: Self) -> Self;
}

macro_rules! numbers {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Number for $real {
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Number for $complex {
            fn over(self, divisor: Self) -> Self {
                let scale = absmax(&divisor);
                self.unscale(scale) / divisor.unscale(scale)
            }
        }
    )*};
}

numbers! {
    f32, c32;
    f64, c64;
}

pub(crate) fn is_zero<T: Number>(x: T) -> bool {
    x == zero()
}

pub(crate) fn is_real<T: Number>(x: T) -> bool {
    imag(&x) == zero()
}

pub(crate) fn real_part<T: Number>(x: T) -> T {
    from_real(&real(&x))
}

pub(crate) fn finite<T: Number>(a: Matrix<T>) -> Outcome {
    finite_where(a, |_, _| true)
}

/// Checks the elements at the rows and columns that are `read`.
pub(crate) fn finite_where<T: Number>(
    a: Matrix<T>,
    read: impl Fn(usize, usize) -> bool,
) -> Outcome {
    let bad = a.elements.iter().enumerate().filter(|(_, x)| !is_finite(*x));
    let mut places = bad.map(|(at, _)| (at / a.columns, at % a.columns));
    places.find(|&(i, j)| read(i, j)).map_or(Ok(()), |(i, j)| Err(Failure::NotFinite(i, j)))
}

pub(crate) fn zeros<T: Number>(rows: usize, columns: usize) -> Outcome<Mat<T>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(rows, columns).map_err(|_| Failure::OutOfMemory)?;
    matrix.resize_with(rows, columns, |_, _| zero());
    Ok(matrix)
}

pub(crate) fn identity<T: Number>(rows: usize, columns: usize) -> Outcome<Mat<T>> {
    let mut matrix = zeros(rows, columns)?;
    (0..rows.min(columns)).for_each(|i| matrix[(i, i)] = one());
    Ok(matrix)
}

pub(crate) fn copy<T: Number>(a: MatRef<T>) -> Outcome<Mat<T>> {
    let mut matrix = zeros(a.nrows(), a.ncols())?;
    matrix.copy_from(a);
    Ok(matrix)
}

/// A copy of the upper triangle, with zeros below it.
pub(crate) fn upper<T: Number>(a: MatRef<T>) -> Outcome<Mat<T>> {
    let mut matrix = zeros(a.nrows(), a.ncols())?;
    for j in 0..a.ncols() {
        (0..a.nrows().min(j + 1)).for_each(|i| matrix[(i, j)] = a[(i, j)]);
    }
    Ok(matrix)
}

/// The lower triangle of a Hermitian matrix, whose diagonal is real, with zeros above it.
pub(crate) fn hermitian<T: Number>(a: Matrix<T>) -> Outcome<Mat<T>> {
    finite_where(a, |i, j| i >= j)?;
    let mut matrix = zeros(a.rows, a.rows)?;
    matrix.copy_from_triangular_lower(a.view());
    (0..a.rows).for_each(|i| matrix[(i, i)] = real_part(matrix[(i, i)]));
    Ok(matrix)
}

/// Writes `matrix` row by row.
pub(crate) fn store<T: Number>(matrix: MatRef<impl Conjugate<Canonical = T>>, to: &mut [T]) {
    MatMut::from_row_major_slice_mut(to, matrix.nrows(), matrix.ncols()).copy_from(matrix);
}

pub(crate) fn scratch(need: StackReq) -> Outcome<MemBuffer> {
    MemBuffer::try_new(need).map_err(|_| Failure::OutOfMemory)
}

pub(crate) fn product<T: Number>(
    lhs: MatRef<impl Conjugate<Canonical = T>>,
    rhs: MatRef<impl Conjugate<Canonical = T>>,
) -> Outcome<Mat<T>> {
    let mut matrix = zeros(lhs.nrows(), rhs.ncols())?;
    matmul(matrix.as_mut(), Accum::Replace, lhs, rhs, one(), Par::Seq);
    Ok(matrix)
}

pub(crate) fn subtract_product<T: Number>(from: MatMut<T>, lhs: MatRef<T>, rhs: MatRef<T>) {
    matmul(from, Accum::Add, lhs, rhs, -one::<T>(), Par::Seq);
}
