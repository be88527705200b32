//! The rules. They match on labels, which egg's patterns cannot, so each is a function.
//!
//! Every rule needs a contraction among the steps that it changes. Each is applied to a number of
//! matches that grows with the function's size and cost, and the clock plays no part.

use std::collections::{HashMap, HashSet};

use cranelift_entity::EntityRef;
use egg::Id;
use itertools::Itertools;
use tfc_ir::{Label, Semiring};

use super::cost::Prices;
use super::graph::Graph;
use super::language::{Operand, Operator, Term, axes};
use super::network::Network;

/// How often each rule passes over the e-graph.
const ROUNDS: usize = 4;

/// The matches that a rule may use in a round, beyond one for each term of the seeded e-graph.
const MATCHES: usize = 200;

/// The terms that a rule may add in a round, for each match that it may use.
const TERMS_PER_MATCH: usize = 4;

/// The matches that a rule which expands may use in a round, however cheap the function is.
const LEAST_EXPANSIONS: usize = 16;

/// The price of the function that earns one more of those. One takes about as many cycles.
const PRICE_PER_EXPANSION: f64 = 100_000.0;

/// The ways to compute an addend that are searched for a common factor.
const MAX_WAYS: usize = 8;

/// A step, and one way to compute one of its operands.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Match {
    outer: Term,
    position: usize,
    inner: Term,
}

struct Rule {
    /// A quick test of the outer and the inner term.
    suits: fn(&Term, &Term) -> bool,
    /// Whether nearly every match adds terms. Such a match gives nothing more if it is used again.
    expands: bool,
    /// Adds what follows to the class of the outer term.
    apply: fn(&mut Graph, Id, &Match, &Prices),
}

const RULES: [Rule; 4] = [
    Rule { suits: |outer, inner| is_sum(outer) && is_pair(inner), expands: false, apply: factor },
    Rule {
        suits: |outer, inner| is_sum(outer) && is_sum(inner),
        expands: false,
        apply: factor_past_addend,
    },
    Rule {
        suits: |outer, inner| is_pair(outer) && is_sum(inner),
        expands: true,
        apply: distribute,
    },
    Rule { suits: are_products_of_three, expands: true, apply: associate },
];

/// Applies the rules to the e-graph of a function that has this `price` as it is written.
pub(super) fn grow(graph: &mut Graph, price: f64, prices: &Prices) {
    let quota = MATCHES + graph.egraph.total_number_of_nodes();
    let expansions =
        quota.min(LEAST_EXPANSIONS.saturating_add((price / PRICE_PER_EXPANSION) as usize));
    let mut used = HashSet::new();
    for rule in (0..ROUNDS).flat_map(|_| &RULES) {
        sweep(graph, rule, if rule.expands { expansions } else { quota }, &mut used, prices);
        graph.egraph.rebuild();
    }
}

/// Applies `rule` from the oldest class on, so that what it finds for an operand serves the user.
///
/// It stops when it has used `quota` matches, or has added a few terms for each of those.
fn sweep(
    graph: &mut Graph,
    rule: &Rule,
    mut quota: usize,
    used: &mut HashSet<Match>,
    prices: &Prices,
) {
    let most_terms = graph.egraph.total_size() + TERMS_PER_MATCH * quota;
    for class in graph.egraph.classes().map(|class| class.id).sorted().collect_vec() {
        let operands = graph.terms(class).iter().flat_map(|outer| {
            outer.classes.iter().enumerate().map(move |(position, &inner)| (outer, position, inner))
        });
        let matches = operands.flat_map(|(outer, position, operand)| {
            let inners =
                graph.terms(operand).iter().filter(move |inner| (rule.suits)(outer, inner));
            inners.map(move |inner| Match { outer: outer.clone(), position, inner: inner.clone() })
        });
        let fresh = matches.filter(|found| !rule.expands || used.insert(found.clone()));
        for found in fresh.take(quota).collect_vec() {
            (rule.apply)(graph, class, &found, prices);
            quota -= 1;
            if quota == 0 || graph.egraph.total_size() >= most_terms {
                return;
            }
        }
    }
}

fn is_sum(term: &Term) -> bool {
    matches!(term.operator, Operator::Add | Operator::Sub)
}

/// Whether `term` contracts two tensors in a way that distributes over `Add` and `Sub`.
fn is_pair(term: &Term) -> bool {
    let arithmetic = term.algebra().is_some_and(|algebra| algebra.semiring == Semiring::Arithmetic);
    arithmetic && term.classes.len() == 2 && term.sums()
}

fn are_products_of_three(outer: &Term, inner: &Term) -> bool {
    outer.algebra().is_some_and(|algebra| inner.algebra() == Some(algebra))
        && (3..=4).contains(&(outer.classes.len() + inner.classes.len()))
        && (outer.sums() || inner.sums())
}

/// (a b) c = a (b c) = b (a c), and sum(a b) = sum(a) sum(b) along labels that they do not share
fn associate(graph: &mut Graph, class: Id, found: &Match, prices: &Prices) {
    let mut network = Network::of(&found.outer).expect("the rule suits products");
    if !network.open(found.position, &found.inner) || !network.may_regroup() {
        return;
    }
    if network.operands.len() == 2 {
        return network.add_tree(graph, class, prices);
    }
    for pair in [[0, 1], [0, 2], [1, 2]] {
        let mut rest = network.clone();
        rest.join(graph, &pair, prices);
        rest.add_tree(graph, class, prices);
    }
}

/// a (b ± c) = a b ± a c
///
/// The terms of a dot product, or of a product of two sums, can be far larger than their total, as
/// in a variance. So one of the tensors must have an axis of its own, and `a` must be no sum.
fn distribute(graph: &mut Graph, class: Id, found: &Match, _: &Prices) {
    let Match { outer, position, inner } = found;
    let operands = outer.operands();
    let (sum, other) = (&operands[*position], &operands[1 - position]);
    let is_kept = |label: Label| label.index() < outer.rank;
    let is_shared = |label: &Label| sum.labels.contains(label) && other.labels.contains(label);
    let labels = || sum.labels.iter().chain(&other.labels);
    let like_matrices = labels().any(|label| is_kept(*label) && !is_shared(label))
        && labels().any(|label| !is_kept(*label) && is_shared(label));
    if !like_matrices || graph.facts(other.class).is_sum {
        return;
    }
    let addends = inner.unfold(&sum.labels, &mut outer.labels());
    let product = |addend| graph.add(outer.operator, &[other.clone(), addend], is_kept);
    let products = addends.into_iter().map(product).collect_vec();
    graph.equate(class, inner.operator, &products, "distribute");
}

/// a b ± a c = a (b ± c)
fn factor(graph: &mut Graph, class: Id, found: &Match, _: &Prices) {
    let Match { outer, position: 0, inner } = found else { return };
    let addends = outer.operands();
    for operands in factored(graph, (inner, &addends[0]), outer.operator, &addends[1]) {
        graph.equate(class, inner.operator, &operands, "factor");
    }
}

/// (y ± a b) ± a c = y ± a (b ± c), and (a b ± y) ± a c = a (b ± c) ± y
fn factor_past_addend(graph: &mut Graph, class: Id, found: &Match, _: &Prices) {
    let Match { outer, position: 0, inner } = found else { return };
    let addends = outer.operands();
    let first_two = inner.unfold(&addends[0].labels, &mut outer.labels());
    for (position, near) in first_two.iter().enumerate() {
        let is_subtracted = position == 1 && inner.operator == Operator::Sub;
        let same_sign = is_subtracted == (outer.operator == Operator::Sub);
        let sign = if same_sign { Operator::Add } else { Operator::Sub };
        for term in pairs(graph, near.class) {
            for operands in factored(graph, (&term, near), sign, &addends[1]) {
                let mut rest = first_two.clone();
                rest[position] = graph.add(term.operator, &operands, |l| l.index() < outer.rank);
                graph.equate(class, inner.operator, &rest, "factor");
            }
        }
    }
}

fn pairs(graph: &Graph, class: Id) -> Vec<Term> {
    graph.terms(class).iter().filter(|term| is_pair(term)).take(MAX_WAYS).cloned().collect()
}

/// Each `[a, b ± c]` for which `term` computes `left` as `a b`, and `right` is known to be `a c`.
fn factored(
    graph: &mut Graph,
    (term, left): (&Term, &Operand),
    sign: Operator,
    right: &Operand,
) -> Vec<[Operand; 2]> {
    let rank = left.labels.len();
    let ours = term.unfold(&left.labels, &mut rank.clone());
    let mut found = Vec::new();
    for other in pairs(graph, right.class) {
        let theirs = other.unfold(&right.labels, &mut rank.clone());
        for (i, j) in (0..2).cartesian_product(0..2) {
            let (a, b) = (&ours[i], &ours[1 - i]);
            if graph.egraph.find(a.class) == graph.egraph.find(theirs[j].class)
                && let Some(c) = relabelled(&theirs[1 - j], &theirs[j].labels, &a.labels, rank)
                && b.labels.iter().all_unique()
                && b.labels.iter().sorted().eq(c.labels.iter().sorted())
            {
                found.push([a.clone(), graph.add(sign, &[b.clone(), c], |_| true)]);
            }
        }
    }
    found
}

/// `operand` under the renaming of summed labels that turns `from` into `to`, if there is one and
/// it covers `operand`. The labels below `rank` are not summed.
fn relabelled(operand: &Operand, from: &[Label], to: &[Label], rank: usize) -> Option<Operand> {
    let kept = axes(rank).into_iter().map(|label| (label, label));
    let pairs: HashSet<_> = from.iter().copied().zip(to.iter().copied()).chain(kept).collect();
    let names: HashMap<Label, Label> = pairs.iter().copied().collect();
    if names.len() < pairs.len() || !names.values().all_unique() {
        return None;
    }
    let labels = operand.labels.iter().map(|label| names.get(label).copied());
    Some(Operand { class: operand.class, labels: labels.collect::<Option<_>>()? })
}
