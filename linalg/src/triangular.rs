//! Triangular solves, and the Cholesky factor.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{self, LltError};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj, solve_unit_lower_triangular_in_place_with_conj,
    solve_unit_upper_triangular_in_place_with_conj, solve_upper_triangular_in_place_with_conj,
};
use faer::{Conj, MatMut, MatRef, Par};

use crate::matrix::{self, Number, is_zero};
use crate::{Failure, Matrix, Outcome};

/// The part of a square matrix that a solve reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal, which is taken to be all ones.
    UnitLower,
    /// What lies above the diagonal, which is taken to be all ones.
    UnitUpper,
}

impl Triangle {
    fn contains(self, row: usize, column: usize) -> bool {
        match self {
            Self::Lower => row >= column,
            Self::Upper => row <= column,
            Self::UnitLower => row > column,
            Self::UnitUpper => row < column,
        }
    }
}

pub(crate) fn solvable<T: Number>(a: Matrix<T>, triangle: Triangle) -> Outcome {
    matrix::finite_where(a, |i, j| triangle.contains(i, j))?;
    let pivot = zero_pivot(a.view()).filter(|&i| triangle.contains(i, i));
    pivot.map_or(Ok(()), |pivot| Err(Failure::Singular(pivot)))
}

/// The first zero on the diagonal.
pub(crate) fn zero_pivot<T: Number>(a: MatRef<T>) -> Option<usize> {
    (0..a.nrows().min(a.ncols())).find(|&i| is_zero(a[(i, i)]))
}

pub(crate) fn solve<T: Number>(
    a: Matrix<T>,
    triangle: Triangle,
    b: Matrix<T>,
    x: &mut [T],
) -> Outcome {
    let mut solution = matrix::copy(b.view())?;
    substitute(a.view(), Conj::No, triangle, solution.as_mut());
    matrix::store(solution.as_ref(), x);
    Ok(())
}

/// Overwrites `b` with the solution of `a x = b`.
pub(crate) fn substitute<T: Number>(a: MatRef<T>, conj: Conj, triangle: Triangle, b: MatMut<T>) {
    match triangle {
        Triangle::Lower => solve_lower_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        Triangle::Upper => solve_upper_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        Triangle::UnitLower => solve_unit_lower_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        Triangle::UnitUpper => solve_unit_upper_triangular_in_place_with_conj(a, conj, b, Par::Seq),
    }
}

pub(crate) fn cholesky<T: Number>(a: Matrix<T>, l: &mut [T]) -> Outcome {
    let mut lower = matrix::hermitian(a)?;
    let need = factor::cholesky_in_place_scratch::<T>(a.rows, Par::Seq, Default::default());
    let mut scratch = matrix::scratch(need)?;
    let stack = MemStack::new(&mut scratch);
    factor::cholesky_in_place(
        lower.as_mut(),
        Default::default(),
        Par::Seq,
        stack,
        Default::default(),
    )
    .map_err(|LltError::NonPositivePivot { index }| Failure::NotPositiveDefinite(index))?;
    let mut upper = matrix::upper(lower.transpose())?;
    (0..a.rows).for_each(|i| upper[(i, i)] = matrix::real_part(upper[(i, i)]));
    matrix::store(upper.transpose(), l);
    Ok(())
}
