//! Shows that linear constraints have no solution in integers, by Fourier–Motzkin elimination and
//! by splitting cases. Each monomial is an unknown of its own.
//!
//! Forgetting a constraint only adds solutions, so one whose arithmetic overflows is forgotten.

use std::collections::HashMap;

use itertools::Itertools;
use num_integer::Integer;
use tfc_ir::{Dim, DimComparison, Relation};

/// How many rows may be made or copied for one system.
const MAX_STEPS: usize = 10_000;

/// The most choices that are split.
const MAX_CHOICES: usize = 12;

/// Relations other than `!=`.
#[derive(Default)]
pub(super) struct System {
    /// All of these hold.
    pub constraints: Vec<Relation>,
    /// In each of these, all the relations of some case hold.
    choices: Vec<Vec<Vec<Relation>>>,
}

impl System {
    /// Adds that one of `cases` holds.
    pub fn either(&mut self, cases: impl IntoIterator<Item = Vec<Relation>>) {
        let cases = cases.into_iter().collect();
        if self.choices.len() < MAX_CHOICES && !self.choices.contains(&cases) {
            self.choices.push(cases);
        }
    }
}

/// Whether `system` can be shown to have no solution.
pub(super) fn infeasible(system: &System) -> bool {
    let mut unknowns = HashMap::new();
    let mut rows = |relations: &Vec<Relation>| {
        relations.iter().filter_map(|&relation| Row::new(relation, &mut unknowns)).collect_vec()
    };
    let constraints = rows(&system.constraints);
    let choices = system.choices.iter().map(|cases| cases.iter().map(&mut rows).collect());
    let choices: Vec<Vec<_>> = choices.collect();
    Search { unknowns: unknowns.len(), steps: 0 }.split(constraints, &choices)
}

/// `constant + Σ coefficient * unknown`, which is zero or is not negative.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    is_equation: bool,
    /// Sorted by unknown. No coefficient is zero.
    terms: Vec<(usize, i128)>,
    constant: i128,
}

/// Some rows have no solution.
struct Contradiction;

impl Row {
    fn new(relation: Relation, unknowns: &mut HashMap<Vec<Dim>, usize>) -> Option<Self> {
        let gap = relation.rhs - relation.lhs;
        if gap.overflowed() {
            return None;
        }
        let (is_equation, mut constant) = match relation.comparison {
            DimComparison::Eq => (true, 0),
            DimComparison::Le => (false, 0),
            DimComparison::Lt => (false, -1),
            DimComparison::Ne => unreachable!("`!=` is a choice between `<` and `>`"),
        };
        let mut terms = Vec::new();
        for (factors, coefficient) in gap.monomials() {
            let next = unknowns.len();
            match factors.is_empty() {
                true => constant += i128::from(coefficient),
                false => terms.push((*unknowns.entry(factors).or_insert(next), coefficient.into())),
            }
        }
        terms.sort_unstable();
        Some(Self { is_equation, terms, constant })
    }

    fn coefficient(&self, unknown: usize) -> i128 {
        self.terms.iter().find(|term| term.0 == unknown).map_or(0, |term| term.1)
    }

    /// A positive multiple of this row plus the multiple of `pivot` that cancels `unknown`. Unless
    /// `pivot` is an equation, the two must have it with opposite signs.
    fn cancel(&self, unknown: usize, pivot: &Self) -> Option<Self> {
        let (own, other) = (self.coefficient(unknown), pivot.coefficient(unknown));
        let (x, y) = (other.abs(), -own * other.signum());
        let mix =
            |a: i128, b: i128| i64::try_from((a * x).checked_add(b * y)?).ok().map(i128::from);
        let mut terms = Vec::new();
        for pair in self.terms.iter().merge_join_by(&pivot.terms, |a, b| a.0.cmp(&b.0)) {
            let (a, b) = pair.left_and_right();
            let coefficient = mix(a.map_or(0, |a| a.1), b.map_or(0, |b| b.1))?;
            terms.extend((coefficient != 0).then_some((a.or(b)?.0, coefficient)));
        }
        Some(Self { terms, constant: mix(self.constant, pivot.constant)?, ..*self })
    }

    /// The same row in lowest terms, unless it always holds. Rounding the constant down is what
    /// tells integers from fractions.
    fn reduced(mut self) -> Result<Option<Self>, Contradiction> {
        let divisor = self.terms.iter().fold(0, |divisor: i128, term| divisor.gcd(&term.1));
        let rest = self.constant.checked_rem(divisor).unwrap_or(self.constant);
        if (self.is_equation && rest != 0) || (divisor == 0 && rest < 0) {
            return Err(Contradiction);
        }
        if divisor > 1 {
            self.terms.iter_mut().for_each(|term| term.1 /= divisor);
            self.constant = self.constant.div_euclid(divisor);
        }
        Ok((divisor != 0).then_some(self))
    }
}

struct Search {
    unknowns: usize,
    steps: usize,
}

impl Search {
    /// Whether `rows` have no solution, whichever case of each choice holds.
    fn split(&mut self, rows: Vec<Row>, choices: &[Vec<Vec<Row>>]) -> bool {
        if self.eliminate(rows.clone()).is_err() {
            return true;
        }
        let Some((cases, others)) = choices.split_first() else { return false };
        cases
            .iter()
            .all(|case| self.steps < MAX_STEPS && self.split([&rows[..], case].concat(), others))
    }

    /// Eliminates unknowns until none is left, a contradiction shows, or the steps run out.
    fn eliminate(&mut self, mut new: Vec<Row>) -> Result<(), Contradiction> {
        let mut rows = Vec::new();
        loop {
            self.steps += new.len();
            for row in new {
                rows.extend(row.reduced()?);
            }
            // Of inequalities that differ only in their constants, the first is the strongest.
            rows.sort_unstable();
            rows.dedup_by(|row, kept| !row.is_equation && row.terms == kept.terms);

            if let Some((position, unknown)) = best_equation(&rows) {
                let pivot = rows.swap_remove(position);
                let users = rows.extract_if(.., |row| row.coefficient(unknown) != 0);
                new = users.filter_map(|row| row.cancel(unknown, &pivot)).collect();
                continue;
            }
            let Some((unknown, pairs)) = self.cheapest_unknown(&rows) else { return Ok(()) };
            if self.steps + pairs > MAX_STEPS {
                return Ok(());
            }
            let users = rows.extract_if(.., |row| row.coefficient(unknown) != 0);
            let (lower, upper): (Vec<_>, Vec<_>) =
                users.partition(|row| row.coefficient(unknown) > 0);
            let pairs = lower.iter().cartesian_product(&upper);
            new = pairs.filter_map(|(lower, upper)| lower.cancel(unknown, upper)).collect();
        }
    }

    /// The unknown with the fewest pairs of a lower and an upper bound, and their number.
    fn cheapest_unknown(&self, rows: &[Row]) -> Option<(usize, usize)> {
        let mut bounds = vec![[0, 0]; self.unknowns];
        for &(unknown, coefficient) in rows.iter().flat_map(|row| &row.terms) {
            bounds[unknown][usize::from(coefficient < 0)] += 1;
        }
        let used = bounds.into_iter().enumerate().filter(|&(_, bounds)| bounds != [0, 0]);
        used.map(|(unknown, [lower, upper])| (unknown, lower * upper)).min_by_key(|&(_, n)| n)
    }
}

/// The equation and the unknown with the smallest coefficient. Solving for a 1 loses nothing.
fn best_equation(rows: &[Row]) -> Option<(usize, usize)> {
    let equations = rows.iter().enumerate().filter(|(_, row)| row.is_equation);
    let terms = equations.flat_map(|(at, row)| row.terms.iter().map(move |term| (at, term)));
    terms.min_by_key(|(_, term)| term.1.abs()).map(|(at, term)| (at, term.0))
}
