//! Compares results with expected ones. Any NaN equals any other, since no op defines a payload.

use tfc_ir::TensorType;
use tfc_runtime::{DType, Scalar, Tensor};

use super::Failure;

/// How far a result may be from the expected one. Integers must be equal under all of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// The same bits.
    Bits,
    /// The same value, so a zero may have either sign.
    Value,
    /// Within the sum of two errors.
    Near {
        /// A relative error, in units of [`epsilon`]. For a complex number it is of the larger part.
        epsilons: f64,
        absolute: f64,
    },
}

impl Tolerance {
    /// A few units in the last place.
    #[allow(dead_code, reason = "random programs know the bound of each op")]
    pub const ROUNDING: Self = Self::Near { epsilons: 4.0, absolute: 0.0 };

    /// How a file test's `run` line asks for it.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Bits => "==",
            Self::Value => "=0",
            Self::Near { .. } => "~=",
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
        let within = |slack| x.is_finite() && y.is_finite() && (x - y).abs() <= slack;
        let near = slack(tolerance, dtype, scale).is_some_and(within);
        exact || near || (x.is_nan() && y.is_nan())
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
fn slack(tolerance: Tolerance, dtype: DType, scale: f64) -> Option<f64> {
    let Tolerance::Near { epsilons, absolute } = tolerance else { return None };
    let least_normal = match dtype.real() {
        DType::F16 => 2f64.powi(-14),
        DType::BF16 | DType::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    Some(epsilons * epsilon(dtype) * scale.max(least_normal) + absolute)
}

/// The gap between 1 and the next number of `dtype`.
pub fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F16 => 2f64.powi(-10),
        DType::BF16 => 2f64.powi(-7),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}
