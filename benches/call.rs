//! The cost of calling a tiny compiled function, beside the same function written in Rust.

use std::hint::black_box;
use std::time::Instant;

use tfc::{Result, Tensor, Value, jit};

const CALLS: u32 = 100_000;

/// The best time of one call in nanoseconds, over a few rounds.
fn nanoseconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..20).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        Ok(best.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)))
    })
}

#[inline(never)]
fn by_hand(a: &[f64], x: &[f64], y: &mut [f64]) {
    for ((y, row), own) in y.iter_mut().zip(a.chunks_exact(x.len())).zip(x) {
        *y = row.iter().zip(x).map(|(a, x)| a * x).sum::<f64>() + own;
    }
}

fn main() -> Result<()> {
    let (a, x, mut y) = (vec![0.5; 16], vec![2.0; 4], vec![0.0; 4]);
    let rust = nanoseconds(|| {
        by_hand(black_box(&a), black_box(&x), black_box(&mut y));
        Ok(())
    })?;

    let (a, x) = (Tensor::from_vec(a, [4, 4])?, Tensor::from_vec(x, [4])?);
    let function = jit(|(a, x): (Value, Value)| a.matmul(x) + x);
    let mut outputs = [function.call((&a, &x))?];
    let executable = function.lower((&a, &x))?.compile()?;
    let compiled = nanoseconds(|| executable.call_into(&[&a, &x], &mut outputs))?;
    let jitted = nanoseconds(|| function.call_into((&a, &x), &mut outputs))?;
    assert_eq!(outputs[0].to_vec::<f64>()?, y);

    println!("a @ x + x on f64[4, 4], in ns");
    println!("Rust                   {rust:6.1}");
    println!("Executable::call_into  {compiled:6.1}");
    println!("Jit::call_into         {jitted:6.1}");
    Ok(())
}
