//! The ground energy of an open Heisenberg chain, by two-site DMRG. A truncated SVD decides the size
//! of each bond. Those sizes are dynamic, so each function compiles once.
//!
//! The answer is checked against exact diagonalisation.

use std::mem;
use std::process::ExitCode;
use std::time::Instant;

use tfc::linalg::{eigh, qr, svd};
use tfc::{Result, Tensor, Value, einsum, jit, scan};

const SITES: usize = 12;
const SWEEPS: usize = 8;
const KRYLOV_VECTORS: usize = 6;
const LARGEST_BOND: usize = 40;
/// Smaller singular values are dropped.
const CUTOFF: f64 = 1e-6;
const TOLERANCE: f64 = 1e-6;

/// The sites from one end of the chain up to a bond.
struct Block {
    /// The innermost site: outer bond, spin, inner bond.
    site: Tensor,
    /// Bra, operator, ket. The five operators are the identity, the innermost spin's Sᶻ, S⁺ and S⁻,
    /// and the block's energy.
    operators: Tensor,
}

fn main() -> Result<ExitCode> {
    let start = Instant::now();
    let energy = dmrg()?;
    let elapsed = start.elapsed();
    let exact = exact_energy()?;
    println!("Heisenberg chain of {SITES} sites");
    println!("energy, DMRG   {energy:.10}  in {elapsed:.1?}");
    println!("energy, exact  {exact:.10}");
    if (energy - exact).abs() <= TOLERANCE {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("error: the two values differ by more than {TOLERANCE:e}");
    Ok(ExitCode::FAILURE)
}

fn dmrg() -> Result<f64> {
    let (step, coupling) = (add_site()?, Tensor::from_fn([5, 5], |i| coupling(i[0], i[1]))?);
    let grow = jit({
        let step = step.clone();
        move |(operators, site): (Value, Value)| {
            einsum("awb,asc,wvst,btd->cvd", [operators, site, Value::constant(&step), site])
        }
    })
    .with_dynamic_axes("arg0", [(0, "outer"), (2, "outer")])
    .with_dynamic_axes("arg1", [(0, "outer"), (2, "inner")]);

    let optimise = jit(move |(left, pair, right): (Value, Value, Value)| {
        let (step, coupling) = (Value::constant(&step), Value::constant(&coupling));
        let (energy, pair) = lowest_state(pair, |pair| {
            let operands = [left, step, coupling, step, right, pair];
            einsum("awb,wvst,vx,yxuq,cyd,...btqd->...asuc", operands)
        });
        let (outer, inner) = (pair.dim(0), pair.dim(3));
        let (u, s, vh) = svd(pair.reshape([outer * 2, inner * 2]));
        let rest = s.expand_dims(1) * vh;
        (energy, u.reshape((outer, 2, s.dim(0))), s, rest.reshape((s.dim(0), 2, inner)))
    })
    .with_dynamic_axes("arg0", [(0, "left"), (2, "left")])
    .with_dynamic_axes("arg1", [(0, "left"), (3, "right")])
    .with_dynamic_axes("arg2", [(0, "right"), (2, "right")]);

    let join = jit(|(rest, site): (Value, Value)| einsum("asb,ctb->astc", [rest, site]))
        .with_dynamic_axes("arg0", [(0, "left"), (2, "middle")])
        .with_dynamic_axes("arg1", [(0, "right"), (2, "middle")]);

    // Start at the left end, with spins that point up and down in turn.
    let (mut left, mut right) = (vec![end_of_chain()?], vec![end_of_chain()?]);
    for position in (2..SITES).rev() {
        let site = Tensor::from_fn([1, 2, 1], |i| f64::from(i[1] == position % 2))?;
        right.push(Block { operators: grow.call((inner(&right), &site))?, site });
    }
    let mut pair = Tensor::from_vec(vec![0.0, 1.0, 0.0, 0.0], [1, 2, 2, 1])?;

    let mut energy = f64::NAN;
    for sweep in 1..=SWEEPS {
        let mut bonds = Vec::new();
        while right.len() > 1 {
            let (lowest, site, s, rest) = optimise.call((inner(&left), &pair, inner(&right)))?;
            let bond = s.as_slice::<f64>()?.partition_point(|&s| s > CUTOFF).min(LARGEST_BOND);
            let site = site.slice(2, ..bond)?;
            left.push(Block { operators: grow.call((inner(&left), &site))?, site });
            let next = right.pop().expect("the end of the chain stays").site;
            pair = join.call((rest.slice(0, ..bond)?, next))?;
            energy = lowest.item()?;
            bonds.push(bond);
        }
        println!("sweep {sweep}: energy {energy:.10}, bonds {bonds:?}");
        // The chain is its own mirror image, so the way back is the same sweep.
        mem::swap(&mut left, &mut right);
        pair = pair.permute([3, 2, 1, 0])?;
    }
    assert_eq!(optimise.cache_stats().misses, 1);
    Ok(energy)
}

/// The lowest energy in the Krylov space of `guess`, and its state. `hamiltonian` takes one state or
/// a stack of them.
fn lowest_state(guess: Value, hamiltonian: impl Fn(Value) -> Value) -> (Value, Value) {
    let turns = Value::iota([KRYLOV_VECTORS], 0);
    let (_, powers) = scan(guess, turns, |state, _| (hamiltonian(state), state));
    let basis = qr(powers.reshape((KRYLOV_VECTORS, -1)).t()).0.t();
    let basis = basis.reshape([vec![basis.dim(0)], guess.shape()].concat());
    let (energies, weights) = eigh(einsum("iastb,jastb->ij", [basis, hamiltonian(basis)]));
    (energies.index(0, 0), basis.tensordot(weights.index(1, 0), [(0, 0)]))
}

fn inner(blocks: &[Block]) -> &Tensor {
    &blocks[blocks.len() - 1].operators
}

fn end_of_chain() -> Result<Block> {
    let operators = Tensor::from_fn([1, 5, 1], |i| f64::from(i[1] == 0))?;
    Ok(Block { site: Tensor::scalar(1.0), operators })
}

/// How much the product of two neighbouring blocks' operators adds to their energy.
fn coupling(ours: usize, theirs: usize) -> f64 {
    match (ours, theirs) {
        (0, 4) | (4, 0) | (1, 1) => 1.0,
        (2, 3) | (3, 2) => 0.5,
        _ => 0.0,
    }
}

/// How a block's operators and those of one more spin make the longer block's.
fn add_site() -> Result<Tensor> {
    const SPIN: [[[f64; 2]; 2]; 4] = [
        [[1.0, 0.0], [0.0, 1.0]],
        [[0.5, 0.0], [0.0, -0.5]],
        [[0.0, 1.0], [0.0, 0.0]],
        [[0.0, 0.0], [1.0, 0.0]],
    ];
    Tensor::from_fn([5, 5, 2, 2], |i| match (i[0], i[1]) {
        (old, 4) => (0..4).map(|own| coupling(old, own) * SPIN[own][i[2]][i[3]]).sum(),
        (0, new) => SPIN[new][i[2]][i[3]],
        _ => 0.0,
    })
}

/// The lowest eigenvalue among the states with as many spins up as down. A state is a bit for each.
fn exact_energy() -> Result<f64> {
    let is_balanced = |state: &u32| state.count_ones() as usize == SITES / 2;
    let states: Vec<u32> = (0..1 << SITES).filter(is_balanced).collect();
    let hamiltonian = Tensor::from_fn([states.len(); 2], |i| {
        let (bra, ket) = (states[i[0]], states[i[1]]);
        let bond = |both: u32| match ((ket & both).count_ones(), bra ^ ket) {
            (1, 0) => -0.25,
            (_, 0) => 0.25,
            (1, flipped) if flipped == both => 0.5,
            _ => 0.0,
        };
        (0..SITES - 1).map(|site| bond(0b11 << site)).sum::<f64>()
    })?;
    jit(|h: Value| eigh(h).0.index(0, 0)).call(hamiltonian)?.item()
}
