//! Elementary functions on `f32` and `f64` vectors, without tables.
//!
//! Each reduces its argument to a short interval and sums a Taylor series there, with enough terms
//! that the first one left out is below a tenth of a unit in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};
use std::mem::offset_of;

use tfc_runtime::abi::Functions;

use crate::frame::Frame;
use crate::loops::{Cast, Lane, Shift, Unary, V};

/// Constants to about 150 bits, as sums of three doubles.
const LN_2_LONG: [f64; 3] = [LN_2, 2.319_046_813_846_299_6e-17, 5.707_708_438_416_212e-34];
const FRAC_PI_2_LONG: [f64; 3] =
    [FRAC_PI_2, 6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// What the functions need to know of a float type.
struct Format {
    /// The bits after the point.
    fraction: u32,
    bias: i32,
    /// Beyond this, `exp` is infinite or zero.
    exp_limit: f64,
    /// The terms of the series for `exp` and for `log`, and of each of those for `sin` and `cos`.
    exp_terms: usize,
    log_terms: usize,
    trig_terms: usize,
    /// An argument of `sin` or `cos` is reduced in line if it has at most this many integer bits.
    trig_bits: u32,
}

impl Format {
    fn of(x: V) -> Self {
        match x.ty.lane {
            Lane::F32 => Self {
                fraction: 23,
                bias: 127,
                exp_limit: 110.0,
                exp_terms: 7,
                log_terms: 4,
                trig_terms: 5,
                trig_bits: 12,
            },
            _ => Self {
                fraction: 52,
                bias: 1023,
                exp_limit: 750.0,
                exp_terms: 13,
                log_terms: 10,
                trig_terms: 8,
                trig_bits: 20,
            },
        }
    }

    /// A number beside which the last bit of a float is worth 1, so that adding it rounds to an
    /// integer and leaves that integer in the low bits.
    fn rounder(&self) -> f64 {
        1.5 * 2f64.powi(self.fraction as i32)
    }
}

/// `constant` as a sum of `count` floats, all but the last of only `bits` bits, so that their
/// products with a small integer are exact.
fn pieces(mut constant: [f64; 3], bits: u32, count: usize) -> Vec<f64> {
    let two_sum = |a: f64, b: f64| {
        let (sum, b_part) = (a + b, a + b - a);
        (sum, (a - (sum - b_part)) + (b - b_part))
    };
    let mut pieces = Vec::new();
    for _ in 1..count {
        let piece =
            f64::from_bits(constant[0].to_bits() & u64::MAX << (f64::MANTISSA_DIGITS - bits));
        let (high, rest) = two_sum(constant[0] - piece, constant[1]);
        let (middle, low) = two_sum(rest, constant[2]);
        constant = [high, middle, low];
        pieces.push(piece);
    }
    pieces.push(constant[0] + constant[1]);
    pieces
}

fn inverse_factorial(n: usize) -> f64 {
    1.0 / (1..=n).map(|factor| factor as f64).product::<f64>()
}

pub(super) struct Math<'f, 'a>(pub &'f Frame<'a>);

impl<'a> Math<'_, 'a> {
    /// The polynomial in `x` with these coefficients, lowest power first.
    fn polynomial(&self, x: V<'a>, coefficients: impl DoubleEndedIterator<Item = f64>) -> V<'a> {
        let terms = coefficients.rev().map(|coefficient| x.like(coefficient));
        terms.reduce(|sum, term| self.0.mul_add(sum, x, term)).expect("a series has terms")
    }

    /// The integer `n` nearest to `x * inverse`, and `x` less `n` times the sum of `pieces`.
    fn reduce(&self, x: V<'a>, inverse: f64, pieces: &[f64]) -> (V<'a>, V<'a>) {
        let rounder = x.like(Format::of(x).rounder());
        let shifted = self.0.mul_add(x, x.like(inverse), rounder);
        let n = shifted - rounder;
        let rest = pieces.iter().fold(x, |rest, piece| self.0.mul_add(n, x.like(-piece), rest));
        (shifted.bits() - rounder.bits(), rest)
    }

    /// `2^n`, for an integer within the range of normal exponents.
    fn power_of_two(&self, n: V<'a>, like: V<'a>) -> V<'a> {
        let format = Format::of(like);
        ((n + format.bias) << format.fraction).cast(Cast::Bits, like.ty.lane)
    }

    /// `ln 2` in two pieces, the first of which times any exponent is exact.
    fn ln_2(&self, format: &Format) -> Vec<f64> {
        pieces(LN_2_LONG, format.fraction - 11, 2)
    }

    /// An integer `n` and a float `q` for which `e^x = 2^n * (1 + q)`.
    fn exp_parts(&self, x: V<'a>) -> (V<'a>, V<'a>) {
        let format = Format::of(x);
        let (n, r) = self.reduce(x, LOG2_E, &self.ln_2(&format));
        let tail = self.polynomial(r, (2..=format.exp_terms).map(inverse_factorial));
        (n, self.0.mul_add(r * r, tail, r))
    }

    pub fn exp(&self, x: V<'a>) -> V<'a> {
        let limit = Format::of(x).exp_limit;
        // A NaN fails both comparisons, and so passes through.
        let x = x.gt(limit).select(x.like(limit), x);
        let (n, q) = self.exp_parts(x.lt(-limit).select(x.like(-limit), x));
        // Scaling in two steps reaches the subnormals and infinity.
        let half = n.shift(Shift::Right, 1);
        (q + 1.0) * self.power_of_two(half, x) * self.power_of_two(n - half, x)
    }

    pub fn tanh(&self, x: V<'a>) -> V<'a> {
        /// From here on `tanh` rounds to 1.
        const SATURATED: f64 = 20.0;
        let magnitude = x.abs().gt(SATURATED).select(x.like(SATURATED), x.abs());
        let (n, q) = self.exp_parts(magnitude * 2.0);
        let scale = self.power_of_two(n, x);
        let expm1 = self.0.mul_add(scale, q, scale - 1.0);
        let sign = x.bits() ^ x.abs().bits();
        ((expm1 / (expm1 + 2.0)).bits() | sign).cast(Cast::Bits, x.ty.lane)
    }

    pub fn log(&self, x: V<'a>) -> V<'a> {
        let format = Format::of(x);
        let boost = format.fraction as i32 + 1;
        let subnormal = x.lt(2f64.powi(1 - format.bias));
        let bits = subnormal.select(x * 2f64.powi(boost), x).bits();
        // `x = 2^e * (1 + f)`, with `1 + f` between the square roots of 1/2 and 2.
        let e = (bits - x.like(FRAC_1_SQRT_2).bits()).shift(Shift::Right, format.fraction);
        let f = (bits - (e << format.fraction)).cast(Cast::Bits, x.ty.lane) - 1.0;
        let rounder = x.like(format.rounder());
        let e = (rounder.bits() + e - (subnormal & boost)).cast(Cast::Bits, x.ty.lane) - rounder;
        // `log(1 + f) = 2 atanh(s) = 2s + s * tail`, and `2s = f - s * f`.
        let s = f / (f + 2.0);
        let series = (1..=format.log_terms).map(|k| 2.0 / (2 * k + 1) as f64);
        let tail = s * s * self.polynomial(s * s, series);
        let ln_2 = self.ln_2(&format);
        let small = f - self.0.mul_add(s, f - tail, e * -ln_2[1]);
        let finite = self.0.mul_add(e, x.like(ln_2[0]), small);
        let not_positive = x.eq(0.0).select(x.like(f64::NEG_INFINITY), f64::NAN);
        x.gt(0.0).select(x.eq(f64::INFINITY).select(x, finite), not_positive)
    }

    pub fn sin(&self, x: V<'a>) -> V<'a> {
        // The series would lose the sign of a zero.
        let near = x.eq(0.0).select(x, self.sine_after(x, 0));
        self.or_from_runtime(x, near, offset_of!(Functions, sin))
    }

    pub fn cos(&self, x: V<'a>) -> V<'a> {
        self.or_from_runtime(x, self.sine_after(x, 1), offset_of!(Functions, cos))
    }

    /// The sine of `x` plus `quarters` quarter turns.
    fn sine_after(&self, x: V<'a>, quarters: i32) -> V<'a> {
        let format = Format::of(x);
        let quarter = pieces(FRAC_PI_2_LONG, format.fraction + 1 - format.trig_bits, 5);
        let (n, r) = self.reduce(x, FRAC_2_PI, &quarter);
        let (n, square) = (n + quarters, r * r);
        let series = |first: usize| {
            let sign = |k: usize| if k.is_multiple_of(2) { -1.0 } else { 1.0 };
            let term = move |k| sign(k) * inverse_factorial(first + 2 * k);
            self.polynomial(square, (0..format.trig_terms).map(term))
        };
        let sine = self.0.mul_add(r * square, series(3), r);
        let cosine = self.0.mul_add(square, series(2), x.like(1.0));
        let value = (n & 1).eq(0).select(sine, cosine);
        (n & 2).eq(0).select(value, -value)
    }

    /// `near`, except where `x` is too large to reduce in line. There it is the result of the
    /// runtime's function at `offset`.
    fn or_from_runtime(&self, x: V<'a>, near: V<'a>, offset: usize) -> V<'a> {
        let code = self.0.code;
        let far = x.abs().gt(2f64.powi(Format::of(x).trig_bits as i32));
        let result = code.variable(near);
        code.when(far.scalars().reduce(|a, b| a | b).expect("a vector has lanes"), || {
            let function = self.0.functions().at(offset).load_word();
            let call = |scalar: V<'a>| {
                let wide = scalar.cast(Cast::Signed, Lane::F64);
                code.call_for(wide.ty, function, &[wide]).cast(Cast::Signed, x.ty.lane)
            };
            result.set(far.select(code.vector(&x.scalars().map(call).collect::<Vec<_>>()), near));
        });
        result.get()
    }

    /// `sqrt(a² + b²)`, which overflows or underflows only if the result does.
    pub fn hypot(&self, a: V<'a>, b: V<'a>) -> V<'a> {
        let (a, b) = (a.abs(), b.abs());
        let (large, small) = (a.max(b), a.min(b));
        let ratio = large.eq(0.0).select(large, small / large);
        let length = large * self.0.mul_add(ratio, ratio, a.like(1.0)).unary(Unary::Sqrt);
        (a.eq(f64::INFINITY) | b.eq(f64::INFINITY)).select(a.like(f64::INFINITY), length)
    }
}
