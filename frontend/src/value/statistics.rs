//! Compositions of reductions. Each shifts its operand first where that keeps it accurate, and
//! works on `f16` and `bf16` in `f32`, so that they are rounded only once.

use tfc_ir::{Combiner, Dim, accumulator};
use tfc_runtime::DType;

use super::{Axes, Value};
use crate::autodiff::stop_gradient;
use crate::promote;

/// Statistics and normalisations. Integers become `f64`.
impl Value {
    /// The mean squared distance from the mean, which is real for complex numbers.
    #[track_caller]
    pub fn variance(self, axes: impl Into<Axes>) -> Self {
        self.dispersion("variance", &axes.into(), 0)
    }

    /// [`variance`](Self::variance) with Bessel's correction: it divides by one less than the
    /// count.
    #[track_caller]
    pub fn sample_variance(self, axes: impl Into<Axes>) -> Self {
        self.dispersion("sample_variance", &axes.into(), 1)
    }

    /// `log(sum(exp(x)))`, without overflow. It is -∞ over an empty axis.
    #[track_caller]
    pub fn logsumexp(self, axes: impl Into<Axes>) -> Self {
        let (axes, (x, dtype)) = (axes.into(), self.working());
        let largest = x.largest("logsumexp", &axes);
        // An infinite shift would turn the very elements that decide the result into NaN.
        let shift = largest.is_finite().select(largest, 0);
        let kept = (x - shift).exp().sum(Axes::keep(axes.clone())).log() + shift;
        // Over axes of extent 1, this only drops those that are not to be kept.
        kept.reduce("logsumexp", Combiner::Max, &axes).cast(dtype)
    }

    /// `exp(x) / sum(exp(x))`, without overflow.
    #[track_caller]
    pub fn softmax(self, axes: impl Into<Axes>) -> Self {
        let (axes, (x, dtype)) = (Axes::keep(axes), self.working());
        let weights = (x - x.largest("softmax", &axes)).exp();
        (weights / weights.sum(axes)).cast(dtype)
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that underflows.
    #[track_caller]
    pub fn log_softmax(self, axes: impl Into<Axes>) -> Self {
        let (axes, (x, dtype)) = (Axes::keep(axes), self.working());
        let shifted = x - x.largest("log_softmax", &axes);
        (shifted - shifted.exp().sum(axes).log()).cast(dtype)
    }

    /// `(x - mean(x)) / sqrt(variance(x) + epsilon)`. Any gain and bias are the caller's to apply.
    #[track_caller]
    pub fn layer_norm(self, axes: impl Into<Axes>, epsilon: impl Into<Self>) -> Self {
        let (axes, (x, dtype)) = (axes.into(), self.working());
        x.centred("layer_norm", &axes).rms_norm(axes, epsilon).cast(dtype)
    }

    /// `x / sqrt(mean(|x|²) + epsilon)`. Any gain is the caller's to apply.
    #[track_caller]
    pub fn rms_norm(self, axes: impl Into<Axes>, epsilon: impl Into<Self>) -> Self {
        let (axes, (x, dtype)) = (Axes::keep(axes), self.working());
        let count = x.count("rms_norm", &axes);
        (x * (x.squared_abs().sum(axes) / count + epsilon).rsqrt()).cast(dtype)
    }

    #[track_caller]
    fn dispersion(self, op: &str, axes: &Axes, correction: i64) -> Self {
        let (x, dtype) = self.working();
        let count: Dim = (x.count(op, axes) - correction).maximum(0);
        (x.centred(op, axes).squared_abs().sum(axes.clone()) / count).cast(dtype.real())
    }

    /// This value in the dtype to work in, and the dtype of the result.
    #[track_caller]
    fn working(self) -> (Self, DType) {
        let dtype = promote::fractional(self.dtype());
        (self.cast(accumulator(dtype)), dtype)
    }

    /// The largest real part, with `axes` kept; -∞ if they are empty. It is only ever a shift that
    /// cancels, so no derivative need go through it.
    #[track_caller]
    fn largest(self, op: &str, axes: &Axes) -> Self {
        stop_gradient(self.real().reduce(op, Combiner::Max, &Axes::keep(axes.clone())))
    }

    #[track_caller]
    fn centred(self, op: &str, axes: &Axes) -> Self {
        self - self.reduce(op, Combiner::Sum, &Axes::keep(axes.clone())) / self.count(op, axes)
    }

    #[track_caller]
    fn squared_abs(self) -> Self {
        if self.dtype().is_complex() { (self * self.conj()).real() } else { self * self }
    }
}
