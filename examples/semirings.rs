//! One tensor network over two semirings: a spin glass on a grid, with a factor for each bond.
//!
//! Over log-sum-exp the network is the logarithm of the partition function, which is itself far
//! beyond `f64`. Over max-plus it is the score of the best assignment of the spins. Both are
//! checked against a plain sweep over the rows, which tries every pair of configurations of two
//! rows.

use std::process::ExitCode;

use tfc::{Einsum, Result, Semiring, Tensor, Value, jit};

const ROWS: usize = 24;
const COLUMNS: usize = 6;
const TOLERANCE: f64 = 1e-12;

/// Two sites, whose spins score `coupling` if they agree and `-coupling` if not.
struct Bond {
    sites: [usize; 2],
    coupling: f64,
}

fn main() -> Result<ExitCode> {
    let bonds = bonds();
    let network = Einsum::from_labels(bonds.iter().map(|bond| bond.sites), []);
    let contract = jit(move |scores: Vec<Value>| {
        [Semiring::LogSumExp, Semiring::MaxPlus]
            .map(|semiring| network.clone().semiring(semiring).apply(scores.clone()))
    });
    let scores = bonds.iter().map(|bond| Tensor::from_fn([2, 2], |s| bond.score(s[0], s[1])));
    let [log_z, best] = contract.call(scores.collect::<Result<Vec<_>>>()?)?;
    let (log_z, best): (f64, f64) = (log_z.item()?, best.item()?);

    let log_add = |a: f64, b: f64| a.max(b) + (-(a - b).abs()).exp().ln_1p();
    let (swept_log_z, swept_best) = (sweep(&bonds, log_add), sweep(&bonds, f64::max));
    println!("spin glass on a {ROWS} x {COLUMNS} grid: {} tensors", bonds.len());
    println!("ln Z        {log_z:.9}, by rows {swept_log_z:.9}; as an f64, Z is {}", log_z.exp());
    println!("best score  {best:.9}, by rows {swept_best:.9}");
    let agree = |a: f64, b: f64| (a / b - 1.0).abs() <= TOLERANCE;
    if agree(log_z, swept_log_z) && agree(best, swept_best) {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("error: the two methods differ by more than {TOLERANCE:e}");
    Ok(ExitCode::FAILURE)
}

impl Bond {
    fn score(&self, first: usize, second: usize) -> f64 {
        if first == second { self.coupling } else { -self.coupling }
    }
}

/// The bonds from each site to its neighbours on the left and above, with couplings of either sign.
fn bonds() -> Vec<Bond> {
    let pairs = (0..ROWS * COLUMNS).flat_map(|site| {
        let left = (site % COLUMNS > 0).then(|| site - 1);
        [left, site.checked_sub(COLUMNS)].into_iter().flatten().map(move |other| [other, site])
    });
    let coupling = |bond: usize| 8.0 * ((bond * bond) as f64).sin();
    pairs.enumerate().map(|(bond, sites)| Bond { sites, coupling: coupling(bond) }).collect()
}

/// Combines the scores of all assignments with `add`, a row at a time. The spins of a row are the
/// bits of a number.
fn sweep(bonds: &[Bond], add: impl Fn(f64, f64) -> f64) -> f64 {
    // For each configuration of the last row, the scores of all that lead to it, combined.
    let mut totals = vec![0.0];
    for row in 0..ROWS {
        let own: Vec<_> = bonds.iter().filter(|bond| bond.sites[1] / COLUMNS == row).collect();
        let score = |above: usize, here: usize| -> f64 {
            let spins = |site: usize| if site / COLUMNS == row { here } else { above };
            let spin = |site: usize| spins(site) >> (site % COLUMNS) & 1;
            own.iter().map(|bond| bond.score(spin(bond.sites[0]), spin(bond.sites[1]))).sum()
        };
        let total = |here| {
            let ways = totals.iter().enumerate().map(|(above, total)| total + score(above, here));
            ways.fold(f64::NEG_INFINITY, &add)
        };
        totals = (0..1 << COLUMNS).map(total).collect();
    }
    totals.into_iter().fold(f64::NEG_INFINITY, add)
}
