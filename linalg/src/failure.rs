//! Why a matrix cannot be factored.

use std::fmt;

/// Why a routine gave up. Positions count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The element at this row and column is NaN or infinite.
    NotFinite(usize, usize),
    /// This pivot of a Cholesky factorisation is not positive.
    NotPositiveDefinite(usize),
    /// This pivot is zero.
    Singular(usize),
    /// An iteration reached its limit.
    NoConvergence,
    /// A permutation names a row that the matrix does not have.
    NoSuchRow(i64),
    /// There is no memory for a working copy.
    OutOfMemory,
}

/// What is said of the matrix, as in "the matrix …".
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFinite(row, column) => {
                write!(f, "has a NaN or an infinity in row {row}, column {column}")
            }
            Self::NotPositiveDefinite(pivot) => {
                write!(f, "is not positive definite: pivot {pivot} is not positive")
            }
            Self::Singular(pivot) => write!(f, "is singular: pivot {pivot} is zero"),
            Self::NoConvergence => f.write_str("was not factored: the iteration did not converge"),
            Self::NoSuchRow(row) => write!(f, "has no row {row}"),
            Self::OutOfMemory => f.write_str("needs more working memory than there is"),
        }
    }
}
