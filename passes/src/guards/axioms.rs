//! Restates an e-graph as constraints that are linear in its monomials.
//!
//! The solver takes `n * m`, `n // 4` and `min(n, m)` for unrelated unknowns. What relates them is
//! said here, and all of it follows from the graph's assumptions.

use std::collections::HashSet;

use itertools::Itertools;
use tfc_ir::{Dim, DimComparison, DimOp, Relation};

use super::egraph::{Known, Sizes, Term};
use super::linear::System;
use super::rules::without;

/// The most constraints that are made by multiplying others.
const MAX_MULTIPLES: usize = 32;

pub(super) fn system(sizes: &Sizes) -> System {
    let mut system = System::default();
    for relation in sizes.inequalities().unique() {
        let Relation { lhs, comparison, rhs } = relation;
        match comparison {
            DimComparison::Ne => system.either([vec![less(lhs, rhs)], vec![less(rhs, lhs)]]),
            _ => system.constraints.push(relation),
        }
    }
    for (class, term) in sizes.terms() {
        let Known { form, interval, .. } = sizes.known(class);
        system.constraints.push(Relation::equal(form, sizes.spelling(term)));
        if !matches!(term, Term::Constant(_) | Term::Apply(DimOp::Add, _)) {
            let low = interval.low().map(|low| Relation::at_most(low.into(), form));
            let high = interval.high().map(|high| Relation::at_most(form, high.into()));
            system.constraints.extend(low.into_iter().chain(high));
        }
        if let Term::Apply(op, operands) = term {
            define(&mut system, form, op, operands.map(|class| sizes.known(class)));
        }
    }
    let says_something = |relation: &Relation| {
        relation.lhs != relation.rhs || relation.comparison == DimComparison::Lt
    };
    system.constraints = system.constraints.into_iter().filter(says_something).unique().collect();
    let multiples = multiples(&system.constraints);
    system.constraints.extend(multiples);
    system
}

/// Says what it means that `result` is `a op b`.
fn define(system: &mut System, result: Dim, op: DimOp, [a, b]: [Known; 2]) {
    let (x, y) = (a.form, b.form);
    match op {
        DimOp::Min | DimOp::Max => {
            system.constraints.extend([x, y].map(|operand| match op {
                DimOp::Min => Relation::at_most(result, operand),
                _ => Relation::at_most(operand, result),
            }));
            if result != x && result != y {
                system.either([x, y].map(|operand| vec![Relation::equal(result, operand)]));
            }
        }
        DimOp::Mod => {
            let quotient = x.floor_div(y);
            system.constraints.push(Relation::equal(x, y * quotient + result));
            let mut positive = vec![Relation::at_most(Dim::ZERO, result), less(result, y)];
            if a.interval.is_at_least(0) && y.as_constant().is_none() {
                positive.push(Relation::at_most(quotient, y * quotient));
            }
            if b.interval.is_at_least(1) {
                return system.constraints.extend(positive);
            }
            let zero = [y, quotient, result - x].map(|size| Relation::equal(size, Dim::ZERO));
            let negative = vec![less(y, result), Relation::at_most(result, Dim::ZERO)];
            let negative = (!b.interval.is_at_least(0)).then_some(negative);
            system.either([positive, zero.to_vec()].into_iter().chain(negative));
        }
        // The graph has the remainder of each quotient.
        DimOp::FloorDiv | DimOp::Add | DimOp::Mul => {}
    }
}

/// The products of `constraints` with sizes that are not negative, as far as they have no new
/// monomial: `n * k <= m * k` from `n <= m`.
fn multiples(constraints: &[Relation]) -> Vec<Relation> {
    let monomials = |relation: &Relation| {
        (relation.rhs - relation.lhs).monomials().into_iter().map(|(factors, _)| factors)
    };
    let products = constraints.iter().flat_map(monomials).filter(|factors| factors.len() > 1);
    let products = products.unique().collect_vec();
    if products.is_empty() {
        return Vec::new();
    }
    let present: HashSet<&Vec<Dim>> = products.iter().collect();
    let multiples = constraints.iter().flat_map(|relation| {
        let leading = monomials(relation).next().filter(|factors| !factors.is_empty());
        let multipliers =
            products.iter().filter_map(move |product| without(product, leading.as_ref()?));
        let Relation { lhs, comparison, rhs } = *relation;
        multipliers.filter(|factors| !factors.is_empty()).filter_map(move |factors| {
            let by: Dim = factors.into_iter().product();
            match comparison {
                DimComparison::Eq => Some(Relation::equal(lhs * by, rhs * by)),
                _ if !by.is_non_negative() => None,
                DimComparison::Lt => Some(Relation::at_most((lhs + 1) * by, rhs * by)),
                DimComparison::Le => Some(Relation::at_most(lhs * by, rhs * by)),
                DimComparison::Ne => None,
            }
        })
    });
    let is_old = |factors: Vec<Dim>| factors.len() < 2 || present.contains(&factors);
    multiples.filter(|multiple| monomials(multiple).all(is_old)).take(MAX_MULTIPLES).collect()
}

fn less(lhs: Dim, rhs: Dim) -> Relation {
    Relation { lhs, comparison: DimComparison::Lt, rhs }
}
