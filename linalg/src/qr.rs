//! Householder QR, in LAPACK's form: Q is the product of reflectors `I - τ v vᴴ`.
//!
//! faer's own drops what is left of a column once that is below `16 m ε` of it, which for a tall
//! matrix of `f32` is far more than rounding.

use faer::linalg::matmul::dot::inner_prod;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::traits::math_utils::{conj, eps, from_real, min_positive, one, real, zero};
use faer::{ColMut, ColRef, Conj, Mat, MatMut, MatRef, unzip, zip};

use crate::matrix::{self, Number, is_real, is_zero, product};
use crate::{Matrix, Outcome};

/// How many reflectors are applied together, by matrix products.
const BLOCK: usize = 32;

pub(crate) struct Factors<T> {
    /// R, with each `v` below it. The leading 1 of a `v` is left out.
    packed: Mat<T>,
    taus: Vec<T>,
}

impl<T: Number> Factors<T> {
    pub fn of(mut packed: Mat<T>) -> Outcome<Self> {
        let mut taus = vec![zero(); packed.nrows().min(packed.ncols())];
        for (start, taus) in (0..).step_by(BLOCK).zip(taus.chunks_mut(BLOCK)) {
            let corner = packed.get_mut(start.., start..);
            let (mut panel, rest) = corner.split_at_col_mut(taus.len());
            for (j, tau) in taus.iter_mut().enumerate() {
                let (column, rest) = panel.rb_mut().get_mut(j.., j..).split_at_col_mut(1);
                let mut column = column.col_mut(0);
                *tau = make_reflector(column.rb_mut());
                reflect(column.rb(), conj(tau), rest);
            }
            reflect_block(panel.rb(), taus, Conj::Yes, rest)?;
        }
        Ok(Self { packed, taus })
    }

    pub fn r(&self) -> Outcome<Mat<T>> {
        matrix::upper(self.packed.subrows(0, self.taus.len()))
    }

    /// Overwrites `x` with `Q x`.
    pub fn apply(&self, mut x: MatMut<T>) -> Outcome {
        self.blocks().try_for_each(|(start, panel, taus)| {
            reflect_block(panel, taus, Conj::No, x.rb_mut().get_mut(start.., ..))
        })
    }

    /// The first columns of Q.
    fn q(&self, columns: usize) -> Outcome<Mat<T>> {
        let mut q = matrix::identity(self.packed.nrows(), columns)?;
        for (start, panel, taus) in self.blocks() {
            reflect_block(panel, taus, Conj::No, q.get_mut(start.., start..))?;
        }
        Ok(q)
    }

    /// The first row, the vectors and the factors of each block, from the last to the first.
    fn blocks(&self) -> impl Iterator<Item = (usize, MatRef<'_, T>, &[T])> {
        self.taus.chunks(BLOCK).enumerate().rev().map(|(block, taus)| {
            let start = block * BLOCK;
            (start, self.packed.get(start.., start..start + taus.len()), taus)
        })
    }
}

pub(crate) fn qr<T: Number>(a: Matrix<T>, q: Option<&mut [T]>, r: &mut [T]) -> Outcome {
    matrix::finite(a)?;
    let factors = Factors::of(matrix::copy(a.view())?)?;
    let steps = factors.taus.len();
    let flipped = || (0..steps).filter(|&i| real(&factors.packed[(i, i)]) < zero());
    matrix::store(factors.r()?.as_ref(), r);
    flipped().for_each(|i| r[i * a.columns..][i..a.columns].iter_mut().for_each(|x| *x = -*x));
    if let Some(q) = q {
        matrix::store(factors.q(steps)?.as_ref(), q);
        flipped().for_each(|j| q[j..].iter_mut().step_by(steps).for_each(|x| *x = -*x));
    }
    Ok(())
}

pub(crate) fn reflectors<T: Number>(a: Matrix<T>, packed: &mut [T], taus: &mut [T]) -> Outcome {
    let factors = Factors::of(matrix::copy(a.view())?)?;
    matrix::store(factors.packed.as_ref(), packed);
    taus.copy_from_slice(&factors.taus);
    Ok(())
}

pub(crate) fn reflector_product<T: Number>(packed: Matrix<T>, taus: &[T], q: &mut [T]) -> Outcome {
    let factors = Factors { packed: matrix::copy(packed.view())?, taus: taus.to_vec() };
    matrix::store(factors.q(packed.columns)?.as_ref(), q);
    Ok(())
}

/// Finds the reflector whose adjoint leaves of `x` only a real first element. Overwrites `x` with
/// that element and the rest of `v`, and gives `τ`.
fn make_reflector<T: Number>(mut x: ColMut<T>) -> T {
    if is_real(x[0]) && x.rb().iter().skip(1).all(|&x| is_zero(x)) {
        return zero();
    }
    // A subnormal norm has too few digits to make the reflector unitary.
    let (mut norm, mut unit) = (x.norm_l2(), one::<T>());
    if norm < min_positive() {
        unit = from_real(&(eps::<T::Real>() * eps::<T::Real>()));
        x.rb_mut().iter_mut().for_each(|x| *x = x.over(unit));
        norm = x.norm_l2();
    }
    let (alpha, norm) = (x[0], from_real::<T>(&norm));
    let beta = if real(&alpha) < zero() { norm } else { -norm };
    let scale = one::<T>().over(alpha - beta);
    zip!(x.rb_mut()).for_each(|unzip!(x)| *x *= scale);
    x[0] = beta * unit;
    (beta - alpha).over(beta)
}

/// Overwrites `x` with `(I - τ v vᴴ) x`. The first element of `v` is taken to be 1.
fn reflect<T: Number>(v: ColRef<T>, tau: T, x: MatMut<T>) {
    let tail = v.get(1..);
    for column in x.col_iter_mut() {
        let (mut head, rest) = column.split_at_row_mut(1);
        let amount = tau * (head[0] + inner_prod(tail.transpose(), Conj::Yes, rest.rb(), Conj::No));
        head[0] -= amount;
        zip!(rest, tail).for_each(|unzip!(x, v)| *x -= *v * amount);
    }
}

/// Multiplies `x` by the product of the reflectors in `panel`, or by its `adjoint`.
fn reflect_block<T: Number>(
    panel: MatRef<T>,
    taus: &[T],
    adjoint: Conj,
    mut x: MatMut<T>,
) -> Outcome {
    let count = taus.len();
    if x.ncols() < BLOCK / 2 {
        for step in 0..count {
            let (j, tau) = match adjoint {
                Conj::Yes => (step, conj(&taus[step])),
                Conj::No => (count - 1 - step, taus[count - 1 - step]),
            };
            reflect(panel.get(j.., j), tau, x.rb_mut().get_mut(j.., ..));
        }
        return Ok(());
    }

    // The product is `I - V T Vᴴ`, where T is upper triangular.
    let mut v = matrix::identity::<T>(panel.nrows(), count)?;
    v.copy_from_strict_triangular_lower(panel);
    let overlaps = product(v.adjoint(), v.as_ref())?;
    let mut t = matrix::zeros::<T>(count, count)?;
    for (j, &tau) in taus.iter().enumerate() {
        t[(j, j)] = tau;
        for i in 0..j {
            let sum = (i..j).fold(zero::<T>(), |sum, l| sum + t[(i, l)] * overlaps[(l, j)]);
            t[(i, j)] = -tau * sum;
        }
    }
    let along = product(v.adjoint(), x.rb())?;
    let amounts = match adjoint {
        Conj::Yes => product(t.adjoint(), along.as_ref())?,
        Conj::No => product(t.as_ref(), along.as_ref())?,
    };
    matrix::subtract_product(x, v.as_ref(), amounts.as_ref());
    Ok(())
}
