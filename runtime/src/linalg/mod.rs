//! The kernels of the `tfc.linalg` families. Each runs a routine of `tfc-linalg` on every matrix of
//! a stack.
//!
//! A payload lists the flags that are set. A `lenient` op, as importers make them, does not fail on
//! a matrix that it cannot factor; a lenient factorisation has LAPACK's `info` as its last result.

mod stack;

use tfc_linalg::{Failure, SingularVectors};

pub use tfc_linalg::Triangle;

use self::stack::{Member, Number, Routine, Stop};
use crate::extension::{Call, Kernel, View, ViewMut};
use crate::{Error, ErrorKind, Result};

macro_rules! families {
    ($($(#[$doc:meta])* $Op:ident $name:literal { $($(#[$what:meta])* $flag:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        pub struct $Op {
            $($(#[$what])* pub $flag: bool,)*
        }

        impl Kernel for $Op {
            const FAMILY: &str = concat!("tfc.linalg.", $name, ".v1");

            fn payload(&self) -> Vec<u8> {
                write_flags(&[$((stringify!($flag), self.$flag)),*])
            }

            fn from_payload(payload: &[u8]) -> Result<Self> {
                let [$($flag),*] = read_flags(payload, [$(stringify!($flag)),*])?;
                Ok(Self { $($flag),* })
            }

            fn run(&self, operands: &[View], results: &mut [ViewMut], _: &Call) -> Result<()> {
                stack::run(self, operands, results)
            }
        }
    )*};
}

families! {
    /// `a` to U, the singular values and Vᴴ.
    Svd "svd" {
        /// U is a result.
        u,
        /// Vᴴ is a result.
        vh,
        /// Both are square.
        full,
        lenient,
    }
    /// The lower triangle of `a` to the eigenvalues and the eigenvectors.
    Eigh "eigh" {
        /// The eigenvectors are a result.
        v,
        lenient,
    }
    /// The lower triangle of `a` to the lower factor.
    Cholesky "cholesky" { lenient, }
    /// `a` to Q and R.
    Qr "qr" {
        /// Q is a result.
        q,
    }
    /// LAPACK's `geqrf`: `a` to R with Householder vectors below it, and their factors.
    Reflectors "reflectors" {}
    /// LAPACK's `orgqr`: such vectors and factors to Q.
    ReflectorProduct "reflector_product" {}
    /// `a` to U with L below it, LAPACK's pivots, and the permutation of the rows.
    Lu "lu" { lenient, }
    /// `a`, its packed factors, its permutation and `b` to the solution of `a x = b`. The factors
    /// are operands so that the derivative's solves share them.
    Solve "solve" {
        /// The system is `aᴴ x = b`.
        adjoint,
    }
    /// A triangle of `a`, and `b`, to the solution of `a x = b`.
    TriangularSolve "triangular_solve" {
        /// The triangle is the lower one.
        lower,
        /// Its diagonal is taken to be all ones.
        unit,
        lenient,
    }
    /// `a` to its determinant.
    Det "det" {}
    /// `a` to the sign of its determinant, and the logarithm of its magnitude.
    Slogdet "slogdet" {}
    /// `a` to the transposed matrix of its cofactors.
    Adjugate "adjugate" {}
}

/// Calls `$each::<K>()` for every family `K`, and gives an array of the results.
#[doc(hidden)]
#[macro_export]
macro_rules! each_linalg_family {
    ($each:ident) => {
        $crate::each_linalg_family!($each: Svd Eigh Cholesky Qr Reflectors ReflectorProduct Lu Solve
            TriangularSolve Det Slogdet Adjugate)
    };
    ($each:ident: $($Op:ident)*) => {
        [$($each::<$crate::linalg::$Op>()),*]
    };
}

fn write_flags(flags: &[(&str, bool)]) -> Vec<u8> {
    let set: Vec<_> = flags.iter().filter(|(_, set)| *set).map(|(name, _)| *name).collect();
    set.join(" ").into_bytes()
}

fn read_flags<const N: usize>(payload: &[u8], names: [&str; N]) -> Result<[bool; N]> {
    let payload = String::from_utf8_lossy(payload);
    let words = || payload.split_whitespace();
    match words().find(|word| !names.contains(word)) {
        Some(word) => Err(Error::new(ErrorKind::Syntax, format!("there is no flag `{word}`"))),
        None => Ok(names.map(|name| words().any(|word| word == name))),
    }
}

impl Routine for Svd {
    fn has_info(&self) -> bool {
        self.lenient
    }

    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        let (u, s, vh) = (at.result_if(self.u)?, at.result()?, at.result_if(self.vh)?);
        let vectors = SingularVectors { u, vh, full: self.full };
        Ok((T::routines().svd)(at.matrix(0)?, s, vectors)?)
    }
}

impl Routine for Eigh {
    fn has_info(&self) -> bool {
        self.lenient
    }

    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().eigh)(at.matrix(0)?, at.result()?, at.result_if(self.v)?)?)
    }
}

impl Routine for Cholesky {
    fn has_info(&self) -> bool {
        self.lenient
    }

    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().cholesky)(at.matrix(0)?, at.result()?)?)
    }
}

impl Routine for Qr {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().qr)(at.matrix(0)?, at.result_if(self.q)?, at.result()?)?)
    }
}

impl Routine for Reflectors {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().reflectors)(at.matrix(0)?, at.result()?, at.result()?)?)
    }
}

impl Routine for ReflectorProduct {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().reflector_product)(at.matrix(0)?, at.operand(1)?, at.result()?)?)
    }
}

impl Routine for Lu {
    fn has_info(&self) -> bool {
        self.lenient
    }

    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        let a = at.matrix(0)?;
        if !self.lenient {
            (T::routines().finite)(a)?;
        }
        match (T::routines().lu)(a, at.result()?, at.result()?, at.result()?)? {
            Some(pivot) if self.lenient => Err(Failure::Singular(pivot).into()),
            _ => Ok(()),
        }
    }
}

impl Routine for Solve {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        (T::routines().finite)(at.matrix(0)?)?;
        let (packed, rows, b) = (at.matrix(1)?, at.operand(2)?, at.matrix(3)?);
        Ok((T::routines().lu_solve)(packed, rows, self.adjoint, b, at.result()?)?)
    }
}

impl TriangularSolve {
    /// The part of `a` that is read.
    pub fn triangle(self) -> Triangle {
        match (self.lower, self.unit) {
            (true, false) => Triangle::Lower,
            (false, false) => Triangle::Upper,
            (true, true) => Triangle::UnitLower,
            (false, true) => Triangle::UnitUpper,
        }
    }
}

impl From<Triangle> for TriangularSolve {
    fn from(triangle: Triangle) -> Self {
        let lower = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
        let unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        Self { lower, unit, lenient: false }
    }
}

impl Routine for TriangularSolve {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        let (a, triangle) = (at.matrix(0)?, self.triangle());
        if !self.lenient {
            (T::routines().solvable)(a, triangle)?;
        }
        Ok((T::routines().triangular_solve)(a, triangle, at.matrix(1)?, at.result()?)?)
    }
}

impl Routine for Det {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        at.result()?[0] = (T::routines().det)(at.matrix(0)?)?;
        Ok(())
    }
}

impl Routine for Slogdet {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        (at.result()?[0], at.result()?[0]) = (T::routines().slogdet)(at.matrix(0)?)?;
        Ok(())
    }
}

impl Routine for Adjugate {
    fn run<T: Number>(&self, at: &mut Member) -> Result<(), Stop> {
        Ok((T::routines().adjugate)(at.matrix(0)?, at.result()?)?)
    }
}
