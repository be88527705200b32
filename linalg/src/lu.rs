//! LU with partial pivoting. faer's own divides by a zero pivot, so it cannot factor a singular
//! matrix; this one skips the column, as LAPACK does.

use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{abs1, zero};
use faer::{Conj, Mat, MatMut, MatRef, unzip, zip};

use crate::matrix::{self, Number, is_zero};
use crate::triangular::{substitute, zero_pivot};
use crate::{Failure, Matrix, Outcome, Triangle};

/// The most steps that are taken one by one, without matrix products.
const PANEL: usize = 16;

pub(crate) struct Factors<T> {
    /// U, with L below it.
    pub packed: Mat<T>,
    /// The row that each step exchanged with its own.
    pub swaps: Vec<usize>,
}

impl<T: Number> Factors<T> {
    pub fn of(a: MatRef<T>) -> Outcome<Self> {
        let (mut packed, mut swaps) = (matrix::copy(a)?, vec![0; a.nrows().min(a.ncols())]);
        factor(packed.as_mut(), &mut swaps);
        Ok(Self { packed, swaps })
    }

    /// Overwrites `b` with the solution of `a x = b`.
    pub fn solve(&self, mut b: MatMut<T>) {
        swap_rows(b.rb_mut(), &self.swaps);
        substitute(self.packed.as_ref(), Conj::No, Triangle::UnitLower, b.rb_mut());
        substitute(self.packed.as_ref(), Conj::No, Triangle::Upper, b);
    }
}

pub(crate) fn lu<T: Number>(
    a: Matrix<T>,
    packed: &mut [T],
    swaps: &mut [i32],
    rows: &mut [i64],
) -> Outcome<Option<usize>> {
    let factors = Factors::of(a.view())?;
    matrix::store(factors.packed.as_ref(), packed);
    rows.iter_mut().zip(0..).for_each(|(row, number)| *row = number);
    for (step, &other) in factors.swaps.iter().enumerate() {
        swaps[step] = other as i32 + 1;
        rows.swap(step, other);
    }
    Ok(zero_pivot(factors.packed.as_ref()))
}

pub(crate) fn solve<T: Number>(
    packed: Matrix<T>,
    rows: &[i64],
    adjoint: bool,
    b: Matrix<T>,
    x: &mut [T],
) -> Outcome {
    let (lu, width) = (packed.view(), b.columns);
    if let Some(pivot) = zero_pivot(lu) {
        return Err(Failure::Singular(pivot));
    }
    if let Some(&row) = rows.iter().find(|&&row| row as usize >= b.rows) {
        return Err(Failure::NoSuchRow(row));
    }
    let places = rows.iter().map(|&row| row as usize).enumerate();
    let mut solution = matrix::zeros::<T>(b.rows, width)?;
    if adjoint {
        solution.copy_from(b.view());
        substitute(lu.transpose(), Conj::Yes, Triangle::Lower, solution.as_mut());
        substitute(lu.transpose(), Conj::Yes, Triangle::UnitUpper, solution.as_mut());
        for (i, row) in places {
            matrix::store(solution.subrows(i, 1), &mut x[row * width..][..width]);
        }
    } else {
        places.for_each(|(i, row)| solution.subrows_mut(i, 1).copy_from(b.view().subrows(row, 1)));
        substitute(lu, Conj::No, Triangle::UnitLower, solution.as_mut());
        substitute(lu, Conj::No, Triangle::Upper, solution.as_mut());
        matrix::store(solution.as_ref(), x);
    }
    Ok(())
}

/// Factors the left half, updates the right with one product, and factors what remains of that.
fn factor<T: Number>(a: MatMut<T>, swaps: &mut [usize]) {
    if swaps.len() <= PANEL {
        return eliminate(a, swaps);
    }
    let half = swaps.len() / 2;
    let (early, late) = swaps.split_at_mut(half);
    let (mut left, mut right) = a.split_at_col_mut(half);
    factor(left.rb_mut(), early);
    swap_rows(right.rb_mut(), early);

    let (corner, mut below) = left.split_at_row_mut(half);
    let (mut beside, mut rest) = right.split_at_row_mut(half);
    substitute(corner.rb(), Conj::No, Triangle::UnitLower, beside.rb_mut());
    matrix::subtract_product(rest.rb_mut(), below.rb(), beside.rb());
    factor(rest, late);
    swap_rows(below.rb_mut(), late);
    late.iter_mut().for_each(|row| *row += half);
}

fn eliminate<T: Number>(mut a: MatMut<T>, swaps: &mut [usize]) {
    for (step, swap) in swaps.iter_mut().enumerate() {
        let mut largest = zero();
        *swap = step;
        for row in step..a.nrows() {
            let size = abs1(&a[(row, step)]);
            if size > largest {
                (largest, *swap) = (size, row);
            }
        }
        swap_rows(a.rb_mut().get_mut(step.., ..), &[*swap - step]);
        let pivot = a[(step, step)];
        if is_zero(pivot) {
            continue;
        }
        let (_, top, left, rest) = a.rb_mut().split_at_mut(step + 1, step + 1);
        let mut factors = left.col_mut(step);
        zip!(factors.rb_mut()).for_each(|unzip!(x)| *x = x.over(pivot));
        for (column, &above) in rest.col_iter_mut().zip(top.rb().row(step).iter()) {
            zip!(column, factors.rb()).for_each(|unzip!(x, factor)| *x -= *factor * above);
        }
    }
}

fn swap_rows<T: Number>(a: MatMut<T>, swaps: &[usize]) {
    for mut column in a.col_iter_mut() {
        for (row, &other) in swaps.iter().enumerate() {
            (column[row], column[other]) = (column[other], column[row]);
        }
    }
}
