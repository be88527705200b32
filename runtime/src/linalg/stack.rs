//! Runs a routine on each matrix of a stack, and reports the first that it fails on.

use std::ops::Range;
use std::slice;

use tfc_linalg::{Failure, Matrix, Routines};

use crate::extension::{View, ViewMut};
use crate::{Complex, DType, Element, Error, ErrorKind, Result};

/// An element type that has routines.
pub(super) trait Number: Element {
    type Real: Element;
    const NAN: (Self, Self::Real);

    fn routines() -> &'static Routines<Self, Self::Real>;
}

macro_rules! numbers {
    ($($T:ty, $Real:ident, $nan:expr, $routines:ident;)*) => {$(
        impl Number for $T {
            type Real = $Real;
            const NAN: (Self, $Real) = ($nan, $Real::NAN);

            fn routines() -> &'static Routines<Self, $Real> {
                &tfc_linalg::$routines
            }
        }
    )*};
}

numbers! {
    f32, f32, f32::NAN, F32;
    f64, f64, f64::NAN, F64;
    Complex<f32>, f32, Complex::new(f32::NAN, f32::NAN), C64;
    Complex<f64>, f64, Complex::new(f64::NAN, f64::NAN), C128;
}

/// What an op does to one matrix.
pub(super) trait Routine {
    /// Whether a failure goes to the last result, in place of failing the call.
    fn has_info(&self) -> bool {
        false
    }

    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop>;
}

/// Why a routine did not finish.
pub(super) enum Stop {
    Matrix(Failure),
    Misuse(Error),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Matrix(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Misuse(error)
    }
}

/// The parts of the operands and the results that belong to one matrix of the stack.
pub(super) struct Member<'a, 'v> {
    operands: &'a [View<'a>],
    results: slice::IterMut<'a, ViewMut<'v>>,
    index: usize,
    count: usize,
}

impl<'a> Member<'a, '_> {
    pub fn operand<T: Element>(&self, position: usize) -> Result<&'a [T]> {
        let all = self.operands[position].as_slice()?;
        Ok(&all[self.part(all.len())])
    }

    pub fn matrix<T: Element>(&self, position: usize) -> Result<Matrix<'a, T>> {
        let (_, [rows, columns]) = split(&self.operands[position]);
        Ok(Matrix { elements: self.operand(position)?, rows, columns })
    }

    /// The next result.
    pub fn result<T: Element>(&mut self) -> Result<&'a mut [T]> {
        let all = self.results.next().expect("the op has this result").as_mut_slice()?;
        let part = self.part(all.len());
        Ok(&mut all[part])
    }

    pub fn result_if<T: Element>(&mut self, present: bool) -> Result<Option<&'a mut [T]>> {
        present.then(|| self.result()).transpose()
    }

    fn part(&self, len: usize) -> Range<usize> {
        let each = len / self.count;
        self.index * each..(self.index + 1) * each
    }

    /// Reports as LAPACK does: 0, or the pivot that failed, counted from 1. The factors of a
    /// singular matrix are whole; after any other failure they become NaN.
    fn report<T: Number>(mut self, failure: Option<Failure>) -> Result<()> {
        let is_whole = matches!(failure, None | Some(Failure::Singular(_)));
        while let [result, _, ..] = self.results.as_slice() {
            match result.dtype() {
                _ if is_whole => drop(self.results.next()),
                dtype if dtype == T::DTYPE => self.result()?.fill(T::NAN.0),
                _ => self.result()?.fill(T::NAN.1),
            }
        }
        self.result()?[0] = match failure {
            None => 0,
            Some(Failure::Singular(pivot) | Failure::NotPositiveDefinite(pivot)) => {
                pivot as i32 + 1
            }
            Some(_) => 1,
        };
        Ok(())
    }
}

pub(super) fn run(op: &impl Routine, operands: &[View], results: &mut [ViewMut]) -> Result<()> {
    match operands[0].dtype() {
        DType::F32 => run_as::<f32>(op, operands, results),
        DType::F64 => run_as::<f64>(op, operands, results),
        DType::C64 => run_as::<Complex<f32>>(op, operands, results),
        _ => run_as::<Complex<f64>>(op, operands, results),
    }
}

fn run_as<T: Number>(op: &impl Routine, operands: &[View], results: &mut [ViewMut]) -> Result<()> {
    let (batch, _) = split(&operands[0]);
    if results.iter().all(|result| result.shape().contains(&0)) {
        return Ok(());
    }
    let count = batch.iter().product();
    for index in 0..count {
        let mut member = Member { operands, results: results.iter_mut(), index, count };
        let failure = match op.run::<T>(&mut member) {
            Ok(()) => None,
            Err(Stop::Matrix(failure)) => Some(failure),
            Err(Stop::Misuse(error)) => return Err(error),
        };
        if op.has_info() && failure != Some(Failure::OutOfMemory) {
            Member { operands, results: results.iter_mut(), index, count }.report::<T>(failure)?;
        } else if let Some(failure) = failure {
            return Err(error(failure, batch, index));
        }
    }
    Ok(())
}

/// The extents of a stack, and those of its matrices.
fn split<'a>(stack: &View<'a>) -> (&'a [usize], [usize; 2]) {
    let (batch, matrix) = stack.shape().split_last_chunk().expect("a matrix has two axes");
    (batch, *matrix)
}

fn error(failure: Failure, batch: &[usize], mut index: usize) -> Error {
    let mut position = batch.to_vec();
    for extent in position.iter_mut().rev() {
        (*extent, index) = (index % *extent, index / *extent);
    }
    let which = if batch.is_empty() { String::new() } else { format!(" at {position:?}") };
    let kind =
        if failure == Failure::OutOfMemory { ErrorKind::OutOfMemory } else { ErrorKind::Check };
    Error::new(kind, format!("the matrix{which} {failure}"))
}
