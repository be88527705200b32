//! Uses an FFT that is defined outside tfc: compiled for any length, differentiated and batched.
//!
//! `cargo run --manifest-path examples/fft/Cargo.toml`

mod fft;

use std::f64::consts::TAU;

use tfc::extension::plan_stats;
use tfc::{Complex, DType, Result, Tensor, Value, grad, jit, vmap};

use crate::fft::Fft;

/// The energy in the spectrum of a real signal.
fn energy(signal: Value) -> Value {
    let spectrum = Fft::Forward.of(signal.cast(DType::C128));
    (spectrum * spectrum.conj()).real().sum_all()
}

fn main() -> Result<()> {
    // One compilation serves every length. A tone has a single peak, as high as it is long.
    let spectrum = jit(|x: Value| Fft::Forward.of(x).abs()).with_dynamic_axis("arg", 0, "n");
    for n in [16, 24, 7, 16] {
        let tone = Tensor::from_fn([n], |t| Complex::cis(TAU * 3.0 * t[0] as f64 / n as f64))?;
        let peak = Tensor::from_fn([n], |k| if k[0] == 3 { n as f64 } else { 0.0 })?;
        report(&format!("a tone of length {n}"), &spectrum.call(&tone)?, &peak)?;
    }
    let plans = plan_stats::<Fft>()?;
    println!("{} tables of roots were made, and {} was used again", plans.misses, plans.hits);
    assert_eq!((spectrum.cache_stats().misses, plans.misses, plans.hits), (1, 3, 1));

    // By Parseval's theorem the energy is n times the sum of squares, so its gradient is 2 n x.
    let (rows, n) = (5, 12);
    let sample = |at: &[usize]| ((at[0] * 7 + at[1] * at[1]) as f64).sin();
    let slopes = jit(|signals: Value| vmap(grad(energy))(signals));
    let expected = Tensor::from_fn([rows, n], |at| 2.0 * n as f64 * sample(at))?;
    report("a batch of gradients", &slopes.call(Tensor::from_fn([rows, n], sample)?)?, &expected)
}

fn report(what: &str, found: &Tensor, expected: &Tensor) -> Result<()> {
    let pairs = found.as_slice::<f64>()?.iter().zip(expected.as_slice::<f64>()?);
    let error: f64 = pairs.map(|(a, b)| (a - b).abs()).sum();
    println!("{what}: the errors add up to {error:.1e}");
    assert!(found.shape() == expected.shape() && error < 1e-10);
    Ok(())
}
