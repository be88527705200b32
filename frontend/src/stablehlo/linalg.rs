//! `cholesky`, `triangular_solve` and JAX's calls of LAPACK, as the ops of the `linalg` feature.
//!
//! Those ops are lenient here: the module itself turns `info` into NaNs, so a matrix that cannot be
//! factored does not fail the call.

use itertools::Itertools;
use tfc_ir::{Diagnostic, Op, Permutation, UnaryOp, Value};
use tfc_runtime::Scalar;
use tfc_runtime::linalg::{Cholesky, Eigh, Lu, ReflectorProduct, Reflectors, Svd, TriangularSolve};

use super::custom_call::Lapack;
use super::importer::{Importer, operands};
use super::syntax::{Attribute, Operation, Type, malformed, unsupported};
use crate::compose;
use crate::extension::{self, ExtensionOp};
use crate::linalg::working_dtype;

type Imported<T = Vec<Value>> = Result<T, Diagnostic>;

pub(super) fn cholesky(im: &mut Importer, op: &Operation, args: &[Value]) -> Imported {
    let [a] = operands(args)?;
    let wide = widened(im, a)?;
    let (factor, _) = factor(im, wide, flag(op, "lower")?)?;
    narrowed(im, factor, a)
}

pub(super) fn triangular_solve(im: &mut Importer, op: &Operation, args: &[Value]) -> Imported {
    let [a, b] = operands(args)?;
    let (transposed, conjugated) = match op.attributes.text("transpose_a")? {
        "NO_TRANSPOSE" => (false, false),
        "TRANSPOSE" => (true, false),
        "ADJOINT" => (true, true),
        other => return Err(malformed(format!("transpose_a cannot be {other}"))),
    };
    let (left, lower, unit) =
        (flag(op, "left_side")?, flag(op, "lower")?, flag(op, "unit_diagonal")?);
    let (wide_a, wide_b) = (widened(im, a)?, widened(im, b)?);
    let x = Substitution { left, lower, unit, transposed, conjugated }.apply(im, wide_a, wide_b)?;
    narrowed(im, x, b)
}

/// The results are those of JAX's wrapper, in which a matrix that LAPACK overwrites comes first.
pub(super) fn lapack(
    im: &mut Importer,
    op: &Operation,
    args: &[Value],
    routine: Lapack,
) -> Imported {
    // With symbolic sizes, the shapes of the results follow the operands.
    let shapes = op.attributes.naturals("indices_of_shape_operands")?.len();
    let args = &args[..args.len().saturating_sub(shapes)];
    match routine {
        Lapack::Svd => {
            let ([a], mode) = (operands(args)?, letter(op, "mode", "ASN")?);
            let vectors = mode != 'N';
            let svd = Svd { u: vectors, vh: vectors, full: mode == 'A', lenient: true };
            Ok(match apply(im, svd, &[a])?[..] {
                [u, s, vh, info] => vec![a, s, u, vh, info],
                ref values => {
                    let [u, vh] = [2, 3].map(|position| unwritten(im, op, position, a));
                    vec![a, values[0], u?, vh?, values[1]]
                }
            })
        }
        Lapack::Eigh => {
            let ([a], v) = (operands(args)?, letter(op, "mode", "VN")? == 'V');
            let lower = if letter(op, "uplo", "LU")? == 'L' { a } else { adjoint(im, a)? };
            Ok(match apply(im, Eigh { v, lenient: true }, &[lower])?[..] {
                [w, v, info] => vec![v, w, info],
                ref values => vec![a, values[0], values[1]],
            })
        }
        Lapack::Cholesky => {
            let ([a], lower) = (operands(args)?, letter(op, "uplo", "LU")? == 'L');
            factor(im, a, lower).map(|(factor, info)| vec![factor, info])
        }
        Lapack::Lu => {
            let results = apply(im, Lu { lenient: true }, args)?;
            Ok(vec![results[0], results[1], results[3]])
        }
        Lapack::Reflectors => apply(im, Reflectors {}, args),
        Lapack::ReflectorProduct => apply(im, ReflectorProduct {}, args),
        Lapack::TriangularSolve => {
            let ([a, b], form) = (operands(args)?, letter(op, "trans_x", "NTC")?);
            let substitution = Substitution {
                left: letter(op, "side", "LR")? == 'L',
                lower: letter(op, "uplo", "LU")? == 'L',
                unit: letter(op, "diag", "NU")? == 'U',
                transposed: form != 'N',
                conjugated: form == 'C',
            };
            Ok(vec![substitution.apply(im, a, b)?])
        }
    }
}

/// A triangular solve in any of its forms.
struct Substitution {
    /// Whether the system is `a x = b`, and not `x a = b`.
    left: bool,
    lower: bool,
    unit: bool,
    transposed: bool,
    conjugated: bool,
}

impl Substitution {
    fn apply(self, im: &mut Importer, a: Value, b: Value) -> Imported<Value> {
        // `x a = b` is `aᵀ xᵀ = bᵀ`.
        let flipped = self.transposed == self.left;
        let a = if flipped { transposed(im, a)? } else { a };
        let a = if self.conjugated { conjugated(im, a)? } else { a };
        let op = TriangularSolve { lower: self.lower != flipped, unit: self.unit, lenient: true };
        let b = if self.left { b } else { transposed(im, b)? };
        let x = apply(im, op, &[a, b])?[0];
        if self.left { Ok(x) } else { transposed(im, x) }
    }
}

/// The Cholesky factor that lies in the same triangle as the data, and `info`.
fn factor(im: &mut Importer, a: Value, lower: bool) -> Imported<(Value, Value)> {
    let a = if lower { a } else { transposed(im, a)? };
    let results = apply(im, Cholesky { lenient: true }, &[a])?;
    Ok((if lower { results[0] } else { transposed(im, results[0])? }, results[1]))
}

fn apply(im: &mut Importer, op: impl ExtensionOp, args: &[Value]) -> Imported {
    im.append(extension::op(&op)?, args)
}

fn transposed(im: &mut Importer, x: Value) -> Imported<Value> {
    let ty = im.ty(x);
    let mut axes = (0..ty.rank()).collect_vec();
    let last = axes.last_chunk_mut::<2>();
    last.ok_or_else(|| Diagnostic::shape(format!("{ty} is not a matrix")))?.reverse();
    let order = Permutation::new(axes).expect("two axes were exchanged");
    im.builder().push(Op::Transpose(order), &[x])
}

fn conjugated(im: &mut Importer, x: Value) -> Imported<Value> {
    if im.ty(x).dtype.is_complex() {
        im.builder().push(Op::Unary(UnaryOp::Conj), &[x])
    } else {
        Ok(x)
    }
}

fn adjoint(im: &mut Importer, x: Value) -> Imported<Value> {
    transposed(im, x).and_then(|x| conjugated(im, x))
}

fn widened(im: &mut Importer, x: Value) -> Imported<Value> {
    let dtype = im.ty(x).dtype;
    compose::convert(im.builder(), x, if dtype.is_float() { working_dtype(dtype) } else { dtype })
}

fn narrowed(im: &mut Importer, x: Value, like: Value) -> Imported {
    let dtype = im.ty(like).dtype;
    Ok(vec![compose::convert(im.builder(), x, dtype)?])
}

/// Zeros for the result at `position`, which LAPACK leaves as it finds it.
fn unwritten(im: &mut Importer, op: &Operation, position: usize, like: Value) -> Imported<Value> {
    let Some(Type::Tensor { shape, .. }) = op.result_types.get(position) else {
        return Err(malformed(format!("result {position} must be a tensor")));
    };
    let shape = shape.iter().map(|extent| extent.unwrap_or(0).into()).collect_vec();
    let dtype = im.ty(like).dtype;
    compose::splat(im.builder(), Scalar::Int(0), dtype, &shape)
}

/// A truth value, which is false if it is left out.
fn flag(op: &Operation, name: &str) -> Imported<bool> {
    match op.attributes.get(name).map(|_| op.attributes.text(name)).transpose()? {
        None | Some("false") => Ok(false),
        Some("true") => Ok(true),
        Some(_) => Err(malformed(format!("the attribute {name} must be true or false"))),
    }
}

/// One of LAPACK's options, which must be among the `known` letters.
fn letter(op: &Operation, name: &str, known: &str) -> Imported<char> {
    let configs = ["mhlo.backend_config", "backend_config"].map(|name| op.attributes.get(name));
    let Some(config) = configs.into_iter().find_map(|config| match config {
        Some(Attribute::Dictionary(config)) => Some(config),
        _ => None,
    }) else {
        return Err(malformed("the attribute backend_config must be a dictionary"));
    };
    let code = config.natural(name)?;
    let letter = known.chars().find(|&letter| letter as usize == code);
    letter.ok_or_else(|| unsupported(format_args!("{name} = {code}")))
}
