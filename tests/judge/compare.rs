//! Compares results with expected ones. Any NaN equals any other, since no op defines a payload.

use tfc_ir::TensorType;
use tfc_runtime::{DType, Scalar, Tensor};

use super::Failure;

/// The error allowed in an approximated function, relative and in units of the dtype's epsilon.
const EPSILONS: f64 = 4.0;

/// How far a result may be from the expected one. Integers must be equal under all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    /// The same bits.
    Bits,
    /// The same value, so a zero may have either sign.
    Value,
    /// A few units in the last place; for a complex number, those of its larger part.
    Rounding,
}

impl Tolerance {
    /// How a file test's `run` line asks for it.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Bits => "==",
            Self::Value => "=0",
            Self::Rounding => "~=",
        }
    }
}

/// Checks each result against its expected value, under the next of `tolerances`.
pub fn compare(
    results: &[Tensor],
    expected: &[Tensor],
    tolerances: impl IntoIterator<Item = Tolerance>,
) -> Result<(), Failure> {
    if results.len() != expected.len() {
        return Err(format!("there are {} results, not {}", results.len(), expected.len()));
    }
    let cases = results.iter().zip(expected).zip(tolerances);
    for (position, ((result, expected), tolerance)) in cases.enumerate() {
        let (ty, expected_ty) = (TensorType::of(result), TensorType::of(expected));
        if ty != expected_ty {
            return Err(format!("result {position} is {ty}, not {expected_ty}"));
        }
        if result.identical(expected) {
            continue;
        }
        let pairs = result.scalars().zip(expected.scalars()).enumerate();
        let mut wrong = pairs.filter(|&(_, (x, y))| !agree(x, y, ty.dtype, tolerance));
        if let Some((element, (x, y))) = wrong.next() {
            let others = wrong.count();
            return Err(format!(
                "element {element} of result {position}, {ty}, is {x:?}, not {y:?}; \
                 {others} more differ"
            ));
        }
    }
    Ok(())
}

fn agree(result: Scalar, expected: Scalar, dtype: DType, tolerance: Tolerance) -> bool {
    let part_agrees = |x: f64, y: f64, scale: f64| {
        let exact = if tolerance == Tolerance::Bits { x.to_bits() == y.to_bits() } else { x == y };
        let near = x.is_finite() && y.is_finite() && (x - y).abs() <= slack(dtype, scale);
        exact || (x.is_nan() && y.is_nan()) || (near && tolerance == Tolerance::Rounding)
    };
    match (result, expected) {
        (Scalar::Float(x), Scalar::Float(y)) => part_agrees(x, y, y.abs()),
        (Scalar::Complex(x), Scalar::Complex(y)) => {
            let finite = [y.re, y.im].into_iter().filter(|part| part.is_finite());
            let scale = finite.map(f64::abs).fold(0.0, f64::max);
            part_agrees(x.re, y.re, scale) && part_agrees(x.im, y.im, scale)
        }
        _ => result == expected,
    }
}

/// The error allowed near a number of magnitude `scale`. Subnormal numbers are evenly spaced.
fn slack(dtype: DType, scale: f64) -> f64 {
    let (epsilon, least_normal) = match dtype.real() {
        DType::F16 => (2f64.powi(-10), 2f64.powi(-14)),
        DType::BF16 => (2f64.powi(-7), f32::MIN_POSITIVE.into()),
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    EPSILONS * epsilon * scale.max(least_normal)
}
