//! The relations that are known to hold, indexed so that a proof can start from the few that
//! concern it. The time for one guard then does not grow with the number of guards.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use tfc_ir::{Relation, Symbol};

/// A stack of relations.
#[derive(Default)]
pub(super) struct Facts {
    relations: Vec<Relation>,
    /// The position of each relation.
    positions: HashMap<Relation, usize>,
    /// The positions of the relations that have each symbol, ascending.
    mentions: HashMap<Symbol, Vec<usize>>,
}

impl Facts {
    pub fn len(&self) -> usize {
        self.relations.len()
    }

    pub fn push(&mut self, relation: Relation) {
        if self.positions.contains_key(&relation) {
            return;
        }
        for symbol in relation.symbols() {
            self.mentions.entry(symbol).or_default().push(self.relations.len());
        }
        self.positions.insert(relation, self.relations.len());
        self.relations.push(relation);
    }

    /// Keeps the first `len` facts.
    pub fn truncate(&mut self, len: usize) {
        for relation in self.relations.split_off(len) {
            self.positions.remove(&relation);
            for symbol in relation.symbols() {
                self.mentions.entry(symbol).or_default().pop();
            }
        }
    }

    /// Up to `limit` facts that shared symbols link to `goal`, the nearest first. At one distance,
    /// those of a rare symbol come first, and then the newest.
    pub fn near(&self, goal: Relation, limit: usize) -> Vec<Relation> {
        if self.positions.contains_key(&goal) {
            return vec![goal];
        }
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), BinaryHeap::new());
        let mut reach = |relation: Relation, distance: usize, pending: &mut BinaryHeap<_>| {
            let new = relation.symbols().filter(|&symbol| seen.insert(symbol));
            pending.extend(new.map(|new| Reverse((distance, self.mentions(new).len(), new))));
        };
        reach(goal, 0, &mut pending);
        while let Some(Reverse((distance, _, symbol))) = pending.pop() {
            for fact in self.mentions(symbol).iter().rev().map(|&at| self.relations[at]) {
                if found.len() == limit {
                    return found;
                }
                if !found.contains(&fact) {
                    found.push(fact);
                    reach(fact, distance + 1, &mut pending);
                }
            }
        }
        found
    }

    /// Some of the facts, in the order in which they became known.
    pub fn in_order(&self, mut facts: Vec<Relation>) -> Vec<Relation> {
        facts.sort_by_key(|fact| self.positions[fact]);
        facts
    }

    fn mentions(&self, symbol: Symbol) -> &[usize] {
        self.mentions.get(&symbol).map_or(&[], Vec::as_slice)
    }
}
