//! Conversions between dtypes.

use tfc_runtime::Scalar::{Bool, Float, Int, UInt};
use tfc_runtime::{Complex, DType, Element, Scalar, bf16, f16};

#[test]
fn integers_wrap() {
    assert_eq!(Int(300).cast(DType::U8), UInt(44));
    assert_eq!(Int(-1).cast(DType::U64), UInt(u64::MAX));
    assert_eq!(UInt(200).cast(DType::I8), Int(-56));
}

#[test]
fn floats_truncate_and_saturate() {
    assert_eq!(Float(-2.9).cast(DType::I32), Int(-2));
    assert_eq!(Float(300.0).cast(DType::U8), UInt(255));
    assert_eq!(Float(-1.0).cast(DType::U8), UInt(0));
    assert_eq!(Float(f64::NEG_INFINITY).cast(DType::I64), Int(i64::MIN));
    assert_eq!(Float(f64::NAN).cast(DType::I16), Int(0));
}

#[test]
fn anything_but_zero_is_true() {
    for scalar in [Int(256), Float(f64::NAN), Float(5e-324), Complex::new(0.0, 1.0).into()] {
        assert_eq!(scalar.cast(DType::Bool), Bool(true), "{scalar:?}");
    }
    assert_eq!(Float(-0.0).cast(DType::Bool), Bool(false));
    assert_eq!(Bool(true).cast(DType::BF16), Float(1.0));
}

#[test]
fn complex_to_real_keeps_the_real_part() {
    let z = Scalar::from(Complex::new(2.5, -7.0));
    assert_eq!((z.cast(DType::F16), z.cast(DType::I8)), (Float(2.5), Int(2)));
}

#[test]
fn large_integers_round_once() {
    // Each is just above a tie, and would land on it in `f64`.
    let power = 1u64 << 60;
    assert_eq!(f32::from_scalar(UInt(power + (1 << 36) + 1)), (power + (1 << 37)) as f32);
    assert_eq!(UInt(power + (1 << 52) + 1).cast(DType::BF16), Float((power + (1 << 53)) as f64));
    assert_eq!(UInt(u64::MAX).cast(DType::BF16), Float(u64::MAX as f64));
    assert_eq!(Int(i64::MIN).cast(DType::BF16), Float(i64::MIN as f64));
}

/// Checks every midpoint between neighbouring values, and the `f64` on either side of it.
fn assert_rounds_to_nearest_even(dtype: DType, largest: u16, decode: fn(u16) -> f64) {
    for below in 0..largest {
        let middle = decode(below).midpoint(decode(below + 1));
        let even = below.next_multiple_of(2);
        for (x, bits) in
            [(middle.next_down(), below), (middle, even), (middle.next_up(), below + 1)]
        {
            assert_eq!(Float(x).to_bits(dtype), u128::from(bits), "{x:e}");
            assert_eq!(Float(-x).to_bits(dtype), u128::from(bits | 0x8000), "-{x:e}");
        }
    }
}

#[test]
fn half_precision_rounds_once() {
    assert_rounds_to_nearest_even(DType::F16, f16::MAX.to_bits(), |b| f16::from_bits(b).into());
    assert_rounds_to_nearest_even(DType::BF16, bf16::MAX.to_bits(), |b| bf16::from_bits(b).into());
}

#[test]
fn half_precision_overflows_underflows_and_keeps_nan() {
    assert_eq!(Float(65520f64.next_down()).cast(DType::F16), Float(65504.0));
    assert_eq!(Float(65520.0).cast(DType::F16), Float(f64::INFINITY));
    assert_eq!(Float(1e300).cast(DType::BF16), Float(f64::INFINITY));
    assert_eq!(Float(-1e-300).to_bits(DType::BF16), 0x8000);
    assert!(f16::from_scalar(Float(f64::NAN)).is_nan());
}

#[test]
fn bits_are_the_stored_bytes() {
    assert_eq!(Int(-1).to_bits(DType::I16), 0xffff);
    assert_eq!(Int(2).to_bits(DType::Bool), 1);
    assert_eq!(Scalar::from(Complex::new(1.0, 2.0)).to_bits(DType::C64), 0x4000_0000_3f80_0000);
}
