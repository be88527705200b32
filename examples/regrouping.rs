//! Measures what regrouping across ops gains over ordering each einsum alone, and prints the table
//! in `docs/optimiser.md`. Run it with `cargo run --release --example regrouping`.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use tfc::{Binding, Math, Options, Program, Result, Spec, Tensor, Value, einsum, jit};

const N: usize = 512;
const SQUARE: &[usize] = &[N, N];
const THIN: &[usize] = &[N, 8];
const VECTOR: &[usize] = &[N];

/// How long the two versions of each program take turns.
const TIME: Duration = Duration::from_millis(500);

fn main() -> Result<()> {
    println!("| program | multiply-adds, strict | regrouped | ratio | time ratio |");
    println!("|---|--:|--:|--:|--:|");
    compare("(a @ b) @ x", [SQUARE, SQUARE, VECTOR], |[a, b, x]| vec![a.matmul(b).matmul(x)])?;
    compare("(a @ b).sum()", [SQUARE; 2], |[a, b]| vec![a.matmul(b).sum_all()])?;
    compare("trace(a @ b)", [SQUARE; 2], |[a, b]| vec![a.matmul(b).trace(0, 1)])?;
    compare("((a @ b) * x / 8) @ x", [SQUARE, SQUARE, VECTOR], |[a, b, x]| {
        vec![(a.matmul(b) * x / 8).matmul(x)]
    })?;
    compare("a @ b + a @ c", [SQUARE; 3], |[a, b, c]| vec![a.matmul(b) + a.matmul(c)])?;
    compare("(w + u @ vᵀ) @ x", [SQUARE, THIN, THIN, VECTOR], |[w, u, v, x]| {
        vec![(w + einsum("ir,jr->ij", [u, v])).matmul(x)]
    })?;
    compare("(u @ vᵀ) @ t", [THIN; 3], |[u, v, t]| vec![einsum("ir,jr->ij", [u, v]).matmul(t)])?;
    compare("einsum(c, a, b), einsum(a, b, d)", [SQUARE; 4], |[a, b, c, d]| {
        vec![einsum("ij,jk,kl->il", [c, a, b]), einsum("rs,qr,pq->ps", [d, b, a])]
    })?;
    let (p, q) = (Binding::new("p", random(SQUARE)?)?, Binding::new("q", random(SQUARE)?)?);
    compare("(a @ p) @ q", [SQUARE], move |[a]| vec![a.matmul(&p).matmul(&q)])?;
    compare("tanh(a @ b) @ c", [SQUARE; 3], |[a, b, c]| vec![a.matmul(b).tanh().matmul(c)])
}

fn random(shape: &[usize]) -> Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(0);
    Tensor::from_fn(shape, |_| rng.f32() - 0.5)
}

/// Prints the row of one program.
fn compare<const INPUTS: usize>(
    name: &str,
    shapes: [&[usize]; INPUTS],
    function: impl Fn([Value; INPUTS]) -> Vec<Value> + Send + Sync + 'static,
) -> Result<()> {
    let inputs: Vec<Tensor> = shapes.into_iter().map(random).collect::<Result<_>>()?;
    let program = jit(function).lower(std::array::from_fn(|input| Spec::of(&inputs[input])))?;
    let under =
        |math| program.clone().with_options(Options::new().math(math).threads(NonZeroUsize::MIN));
    let versions = [under(Math::Strict)?, under(Math::Sums)?];

    let [before, after] =
        [versions[0].explain()?, versions[1].explain()?].map(|e| e.multiply_adds());
    let [slow, fast] = least_times(&versions, &inputs)?;
    let (saved, speedup) = (before / after, slow.div_duration_f64(fast));
    println!("| `{name}` | {before:.2e} | {after:.2e} | {saved:.1} | {speedup:.1} |");
    Ok(())
}

/// The time of the fastest call of each version. They take turns, so that both meet the same load.
fn least_times(versions: &[Program; 2], inputs: &[Tensor]) -> Result<[Duration; 2]> {
    let executables = [versions[0].compile()?, versions[1].compile()?];
    let mut outputs = executables[0].call(inputs)?;
    let (mut least, start) = ([Duration::MAX; 2], Instant::now());
    while start.elapsed() < TIME {
        for (executable, least) in executables.iter().zip(&mut least) {
            let call = Instant::now();
            executable.call_into(inputs, &mut outputs)?;
            *least = call.elapsed().min(*least);
        }
    }
    Ok(least)
}
