//! The partition function of the two-dimensional Ising model at its critical temperature, as one
//! einsum over a tensor for each site of a torus. tfc finds the order of contraction.
//!
//! The answer is checked against Kaufman's closed form, which shares nothing with the network.

use std::f64::consts::{PI, SQRT_2};
use std::process::ExitCode;
use std::time::Instant;

use tfc::{Einsum, Result, Value, einsum, jit};

const ROWS: usize = 16;
const COLUMNS: usize = 8;
const TOLERANCE: f64 = 1e-10;

fn main() -> Result<ExitCode> {
    let log_partition = jit(|beta: Value| {
        let sites = vec![site_tensor(beta); ROWS * COLUMNS];
        Einsum::from_labels(bonds_of_each_site(), []).apply(sites).log()
    });
    let beta = (1.0 + SQRT_2).ln() / 2.0;

    let start = Instant::now();
    log_partition.call(beta)?;
    let first_call = start.elapsed();

    let start = Instant::now();
    let network: f64 = log_partition.call(beta)?.item()?;
    let run = start.elapsed();

    let exact = kaufman(beta).ln();
    println!("Ising model on a {ROWS} x {COLUMNS} torus: {} tensors", ROWS * COLUMNS);
    println!("ln Z, contracted  {network:.12}");
    println!("ln Z, exact       {exact:.12}");
    println!("compile           {:.1?}", first_call.saturating_sub(run));
    println!("run               {run:.1?}");
    if (network - exact).abs() <= TOLERANCE {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("error: the two values differ by more than {TOLERANCE:e}");
    Ok(ExitCode::FAILURE)
}

/// A spin, summed over, with half of each of its four bonds.
///
/// A bond weighs `exp(β s s') = cosh β + s s' sinh β`, which is `Σ_a half[s, a] half[s', a]` for
/// `half[s, ·] = (√cosh β, s √sinh β)`.
fn site_tensor(beta: Value) -> Value {
    let (spin, term) = (1 - 2 * Value::iota([2, 2], 0), Value::iota([2, 2], 1));
    let (up, down) = (beta.exp(), (-beta).exp());
    let (cosh, sinh) = ((up + down) / 2.0, (up - down) / 2.0);
    let half = term.equal(0).select(cosh.sqrt(), spin * sinh.sqrt());
    einsum("sa,sb,sc,sd->abcd", [half; 4])
}

/// The labels of the bonds to the right of, below, to the left of and above each site.
fn bonds_of_each_site() -> impl Iterator<Item = [usize; 4]> {
    let right = |row: usize, column: usize| 2 * (row % ROWS * COLUMNS + column % COLUMNS);
    let below = move |row, column| right(row, column) + 1;
    (0..ROWS * COLUMNS).map(move |site| {
        let (r, c) = (site / COLUMNS, site % COLUMNS);
        [right(r, c), below(r, c), right(r, c + COLUMNS - 1), below(r + ROWS - 1, c)]
    })
}

/// The exact partition function of the torus (B. Kaufman, 1949).
fn kaufman(beta: f64) -> f64 {
    let (sinh, cosh) = ((2.0 * beta).sinh(), (2.0 * beta).cosh());
    let gamma = |k: usize| match k {
        0 => 2.0 * beta + beta.tanh().ln(),
        _ => (cosh * cosh / sinh - (PI * k as f64 / COLUMNS as f64).cos()).acosh(),
    };
    let product = |parity: usize, f: fn(f64) -> f64| -> f64 {
        (0..COLUMNS).map(|k| 2.0 * f(ROWS as f64 * gamma(2 * k + parity) / 2.0)).product()
    };
    let sum: f64 = [0, 1].map(|p| product(p, f64::cosh) + product(p, f64::sinh)).iter().sum();
    (2.0 * sinh).powf((ROWS * COLUMNS) as f64 / 2.0) * sum / 2.0
}
