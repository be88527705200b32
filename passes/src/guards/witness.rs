//! Looks for sizes that meet some relations. Most guards can both hold and fail, and two examples
//! show that far sooner than two proofs can run out of steps.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_ir::{Dim, DimComparison, Relation, Symbol};

/// How often the search starts afresh.
const ATTEMPTS: usize = 6;

/// How many values are tried for the symbols that a relation is the first to have.
const GUESSES: usize = 16;

/// Small sizes, sizes with many divisors, and large ones.
const VALUES: [i64; 12] = [0, 1, 1, 2, 3, 4, 5, 8, 24, 240, 57_600, 1 << 20];

type Values = HashMap<Symbol, i64>;

/// Whether sizes are found for which all of `relations` hold.
pub(super) fn satisfiable(relations: &[Relation]) -> bool {
    let mut random = fastrand::Rng::with_seed(0);
    (0..ATTEMPTS).any(|_| {
        let mut values = Values::new();
        relations.iter().all(|&relation| extend(&mut values, relation, &mut random))
    })
}

/// Tries to give the symbols that have none yet values that meet `relation`.
fn extend(values: &mut Values, relation: Relation, random: &mut fastrand::Rng) -> bool {
    let Relation { lhs, comparison, rhs } = relation;
    let free = relation.symbols().filter(|symbol| !values.contains_key(symbol)).collect_vec();
    let solvable = [(lhs, rhs), (rhs, lhs)].into_iter().find_map(|(side, other)| {
        let symbol = side.as_symbol().filter(|symbol| free.contains(symbol))?;
        (comparison == DimComparison::Eq).then_some((symbol, other))
    });
    (0..if free.is_empty() { 1 } else { GUESSES }).any(|_| {
        values.extend(free.iter().map(|&symbol| (symbol, VALUES[random.usize(..VALUES.len())])));
        if let Some((symbol, other)) = solvable {
            values.insert(symbol, value(other, values).as_constant().unwrap_or(0).max(0));
        }
        let (lhs, rhs) = (value(lhs, values), value(rhs, values));
        Relation { lhs, comparison, rhs }.decide() == Some(true)
    })
}

/// The constant that `size` comes to, or an overflow.
fn value(size: Dim, values: &Values) -> Dim {
    size.substitute(|symbol| Some(values[&symbol].into()))
}
