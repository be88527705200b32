//! The discrete Fourier transform along the last axis of a `c128` tensor, as an extension op.

use std::f64::consts::TAU;

use tfc::extension::{Call, Guards, Kernel, View, ViewMut};
use tfc::{Complex, DType, Dim, Error, ErrorKind, ExtensionOp, Result, Spec, Value};

type C128 = Complex<f64>;

/// Neither direction divides by the length, so each is the adjoint of the other.
#[derive(Clone, Copy)]
pub enum Fft {
    Forward,
    Backward,
}

impl Fft {
    #[track_caller]
    pub fn of(self, x: Value) -> Value {
        let [y] = self.apply([x]);
        y
    }

    /// The powers of the `n`th root of unity.
    fn roots(self, n: usize) -> Vec<C128> {
        let turn = match self {
            Self::Forward => -TAU,
            Self::Backward => TAU,
        };
        (0..n).map(|power| C128::cis(turn * power as f64 / n as f64)).collect()
    }
}

/// All that it takes to run the op. These types are in `tfc-runtime` too.
impl Kernel for Fft {
    const FAMILY: &str = "example.fft.v1";

    fn payload(&self) -> Vec<u8> {
        match self {
            Self::Forward => b"forward".into(),
            Self::Backward => b"backward".into(),
        }
    }

    fn from_payload(payload: &[u8]) -> Result<Self> {
        match payload {
            b"forward" => Ok(Self::Forward),
            b"backward" => Ok(Self::Backward),
            _ => Err(Error::new(ErrorKind::Format, "the payload must be forward or backward")),
        }
    }

    fn run(&self, operands: &[View], results: &mut [ViewMut], call: &Call) -> Result<()> {
        let n = operands[0].shape().last().copied().unwrap_or(1);
        let roots = call.plan(|| Ok(self.roots(n)))?;
        let spectra = results[0].as_mut_slice::<C128>()?.chunks_mut(n);
        for (signal, spectrum) in operands[0].as_slice()?.chunks(n).zip(spectra) {
            transform(signal, 1, spectrum, &roots);
        }
        Ok(())
    }
}

/// What the compiler must know of it.
impl ExtensionOp for Fft {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        match operands {
            [x] if x.dtype() == DType::C128 && !x.shape().is_empty() => {
                guards.less_equal(1, x.shape()[x.shape().len() - 1], "the last axis is empty");
                Ok(vec![x.clone()])
            }
            _ => Err(Error::new(ErrorKind::Type, "it takes one c128 tensor that has an axis")),
        }
    }

    /// The op is linear, so it is its own derivative.
    fn jvp(&self, _: &[Value], _: &[Value], dx: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        Some(vec![dx[0].map(|dx| self.of(dx))])
    }

    fn transpose(
        &self,
        _: &[Option<Value>],
        _: &[Spec],
        dy: &[Value],
    ) -> Option<Vec<Option<Value>>> {
        let adjoint = match self {
            Self::Forward => Self::Backward,
            Self::Backward => Self::Forward,
        };
        Some(vec![Some(adjoint.of(dy[0]))])
    }

    /// The kernel takes any leading axes, and the batch is just one more.
    fn batch(&self, operands: &[Value], _: &[bool], _: Dim) -> Option<Vec<Value>> {
        Some(vec![self.of(operands[0])])
    }
}

/// Transforms every `step`th element of `signal`: by halves while their number is even, and then by
/// the definition.
fn transform(signal: &[C128], step: usize, spectrum: &mut [C128], roots: &[C128]) {
    let n = spectrum.len();
    if n % 2 == 1 {
        for (k, out) in spectrum.iter_mut().enumerate() {
            *out = (0..n).map(|j| signal[j * step] * roots[j * k % n * step]).sum();
        }
        return;
    }
    let (evens, odds) = spectrum.split_at_mut(n / 2);
    transform(signal, 2 * step, evens, roots);
    transform(&signal[step..], 2 * step, odds, roots);
    for (k, (even, odd)) in evens.iter_mut().zip(odds).enumerate() {
        let turned = *odd * roots[k * step];
        (*even, *odd) = (*even + turned, *even - turned);
    }
}
