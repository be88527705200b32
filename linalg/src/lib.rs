//! Internal to tfc: factorisations of one dense matrix, on `faer`.
//!
//! faer is generic, so its code is compiled in the crate that names an element type. That is this
//! one: others reach it only through four tables of functions, and never compile it again.
//!
//! Operands and results are row-major slices of the right lengths. All runs on the calling thread.

mod determinant;
mod failure;
mod lu;
mod matrix;
mod qr;
mod spectral;
mod triangular;

use faer::{c32, c64};

pub use crate::failure::Failure;
pub use crate::matrix::Matrix;
use crate::matrix::Number;
pub use crate::spectral::SingularVectors;
pub use crate::triangular::Triangle;

/// What a routine gives.
pub type Outcome<T = ()> = Result<T, Failure>;

/// The routines for elements of type `T`, whose real part is an `R`. A matrix has `m` rows and `n`
/// columns, and `k` is the smaller of the two.
#[expect(clippy::type_complexity, reason = "each is the plain signature of a function")]
pub struct Routines<T, R> {
    /// Checks that every element is finite.
    pub finite: fn(a: Matrix<T>) -> Outcome,
    /// Checks that a triangle is finite, and has no zero on its diagonal.
    pub solvable: fn(a: Matrix<T>, triangle: Triangle) -> Outcome,
    /// The singular values, descending, and the vectors that are asked for.
    pub svd: fn(a: Matrix<T>, s: &mut [R], vectors: SingularVectors<T>) -> Outcome,
    /// The eigenvalues, ascending, of the Hermitian matrix that has the lower triangle of `a`, and
    /// its eigenvectors as columns.
    pub eigh: fn(a: Matrix<T>, w: &mut [R], v: Option<&mut [T]>) -> Outcome,
    /// The lower factor of the Hermitian matrix that has the lower triangle of `a`.
    pub cholesky: fn(a: Matrix<T>, l: &mut [T]) -> Outcome,
    /// `q` of `m × k` and `r` of `k × n`, whose diagonal is real and not negative.
    pub qr: fn(a: Matrix<T>, q: Option<&mut [T]>, r: &mut [T]) -> Outcome,
    /// LAPACK's `geqrf`: R, with `k` Householder vectors below it, and their factors.
    pub reflectors: fn(a: Matrix<T>, packed: &mut [T], taus: &mut [T]) -> Outcome,
    /// LAPACK's `orgqr`: the first `n` columns of the product of such reflectors.
    pub reflector_product: fn(packed: Matrix<T>, taus: &[T], q: &mut [T]) -> Outcome,
    /// LAPACK's `getrf`: U, with L below it, and the row, counted from 1, that each step swapped
    /// in. Row `i` of `L U` is row `rows[i]` of `a`. Gives the first pivot that is zero.
    pub lu: fn(
        a: Matrix<T>,
        packed: &mut [T],
        swaps: &mut [i32],
        rows: &mut [i64],
    ) -> Outcome<Option<usize>>,
    /// Solves `a x = b`, or `aᴴ x = b`, from what `lu` made of `a`.
    pub lu_solve:
        fn(packed: Matrix<T>, rows: &[i64], adjoint: bool, b: Matrix<T>, x: &mut [T]) -> Outcome,
    /// Solves `a x = b` with one triangle of `a`.
    pub triangular_solve:
        fn(a: Matrix<T>, triangle: Triangle, b: Matrix<T>, x: &mut [T]) -> Outcome,
    /// The determinant.
    pub det: fn(a: Matrix<T>) -> Outcome<T>,
    /// The determinant's sign or phase, and the logarithm of its magnitude.
    pub slogdet: fn(a: Matrix<T>) -> Outcome<(T, R)>,
    /// The transposed matrix of cofactors, which a singular matrix has too.
    pub adjugate: fn(a: Matrix<T>, adjugate: &mut [T]) -> Outcome,
}

/// The routines for `f32`.
pub static F32: Routines<f32, f32> = routines();
/// The routines for `f64`.
pub static F64: Routines<f64, f64> = routines();
/// The routines for pairs of `f32`.
pub static C64: Routines<c32, f32> = routines();
/// The routines for pairs of `f64`.
pub static C128: Routines<c64, f64> = routines();

const fn routines<T: Number>() -> Routines<T, T::Real> {
    Routines {
        finite: matrix::finite,
        solvable: triangular::solvable,
        svd: spectral::svd,
        eigh: spectral::eigh,
        cholesky: triangular::cholesky,
        qr: qr::qr,
        reflectors: qr::reflectors,
        reflector_product: qr::reflector_product,
        lu: lu::lu,
        lu_solve: lu::solve,
        triangular_solve: triangular::solve,
        det: determinant::det,
        slogdet: determinant::slogdet,
        adjugate: determinant::adjugate,
    }
}
