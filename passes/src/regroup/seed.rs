//! Adds the planner's trees for whole networks, which the rules would take too long to reach.

use std::collections::{HashMap, HashSet};

use egg::Id;
use itertools::Itertools;

use super::cost::Prices;
use super::graph::Graph;
use super::language::{Operand, Term};
use super::network::Network;
use super::read::Source;

/// A network takes in steps that have other users too only while it has fewer operands than this.
/// Each user gets a copy of them, which could otherwise double at every step.
const MAX_THROUGH_SHARED: usize = 6;

/// The largest network that is searched for parts to compute on their own.
const MAX_SEARCHED: usize = 32;

/// Adds trees for each einsum, and for the networks that the written products make up.
pub(super) fn seed(graph: &mut Graph, source: &Source, prices: &Prices) {
    let steps = source.steps.iter().map(|(value, term)| (source.values[value].class, term));
    let steps = steps.unique_by(|step| step.0).collect_vec();
    let written: HashMap<Id, &Term> = steps.iter().copied().collect();
    let uses = steps.iter().flat_map(|(_, term)| &term.classes).chain(&source.roots).counts();

    // The steps that a network holds and nothing else needs.
    let mut taken = HashSet::new();
    for &(class, term) in steps.iter().rev() {
        let Some(alone) = Network::of(term) else { continue };
        let mut networks = vec![alone.clone()];
        if (term.sums() || term.classes.len() > 2) && !taken.contains(&class) {
            let mut network = alone;
            network.flatten(|class, _| {
                let inner =
                    written.get(&class).filter(|inner| inner.algebra() == term.algebra())?;
                (uses[&class] == 1 && taken.insert(class)).then_some(*inner)
            });
            networks.push(network.clone());
            // Sums of one operand make no network larger, so the count of steps is bounded too.
            let mut opened = 0;
            network.flatten(|class, operands| {
                opened += 1;
                let room = operands < MAX_THROUGH_SHARED && opened < MAX_SEARCHED;
                written.get(&class).copied().filter(|_| room)
            });
            networks.push(network);
        }
        networks.dedup_by(|a, b| a.operands == b.operands);
        for network in networks.into_iter().filter(|n| n.operands.len() > 1 && n.may_regroup()) {
            add_trees(graph, class, network, prices);
        }
    }
    graph.egraph.rebuild();
}

/// Adds the best tree of `network` on its own, and the best around parts that may come free.
fn add_trees(graph: &mut Graph, class: Id, network: Network, prices: &Prices) {
    if network.operands.len() <= MAX_SEARCHED {
        for next_part in [known_pair, fixed_part] {
            let mut rest = network.clone();
            while let Some(part) = next_part(graph, &rest).filter(|p| p.len() < rest.operands.len())
            {
                rest.join(graph, &part, prices);
            }
            if rest.operands.len() < network.operands.len() {
                rest.add_tree(graph, class, prices);
            }
        }
    }
    network.add_tree(graph, class, prices);
}

fn touch(a: &Operand, b: &Operand) -> bool {
    a.labels.iter().any(|label| b.labels.contains(label))
}

/// Two neighbours whose step the e-graph has already, perhaps from another network.
fn known_pair(graph: &Graph, network: &Network) -> Option<Vec<usize>> {
    let operands = &network.operands;
    let pairs = (0..operands.len()).tuple_combinations();
    pairs.filter(|&(a, b)| touch(&operands[a], &operands[b])).map(|(a, b)| vec![a, b]).find(
        |pair| {
            let both = [operands[pair[0]].clone(), operands[pair[1]].clone()];
            let (term, _) =
                graph.step(network.operator(), &both, |label| network.needs(pair, label));
            graph.egraph.lookup(term).is_some()
        },
    )
}

/// Two or more connected operands that are the same in every call, with all such that they reach.
fn fixed_part(graph: &Graph, network: &Network) -> Option<Vec<usize>> {
    let operands = &network.operands;
    let mut rest = operands.iter().positions(|x| graph.facts(x.class).is_fixed).collect_vec();
    while let Some(start) = rest.pop() {
        let mut part = vec![start];
        while let Some(next) =
            rest.iter().position(|&a| part.iter().any(|&b| touch(&operands[a], &operands[b])))
        {
            part.push(rest.remove(next));
        }
        if part.len() > 1 {
            return Some(part);
        }
    }
    None
}
