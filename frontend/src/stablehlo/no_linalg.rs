//! What stands for `linalg` in a build without that feature.

use tfc_ir::{Diagnostic, Value};
use tfc_runtime::ErrorKind;

use super::custom_call::Lapack;
use super::importer::Importer;
use super::syntax::Operation;

pub(super) use self::{refuse as cholesky, refuse as triangular_solve};

pub(super) fn refuse(
    _: &mut Importer,
    _: &Operation,
    _: &[Value],
) -> Result<Vec<Value>, Diagnostic> {
    let message = "linear algebra needs tfc to be built with the `linalg` feature";
    Err(Diagnostic::new(ErrorKind::Unsupported, message))
}

pub(super) fn lapack(
    im: &mut Importer,
    op: &Operation,
    args: &[Value],
    _: Lapack,
) -> Result<Vec<Value>, Diagnostic> {
    refuse(im, op, args)
}
