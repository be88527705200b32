//! Chooses a term for each class, charging a class once however many users it has.
//!
//! That problem is NP-hard, so this is a local search: one class at a time changes its term, and
//! the change stays if the true total falls. Some gains need several classes to change together, so
//! the search starts from three places, and each independent part of the function takes its best.
//! One start is the function as written, so the result is never dearer than that.

use std::collections::{HashMap, HashSet};

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap, entity_impl};
use egg::Id;
use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;
use petgraph::unionfind::UnionFind;

use super::cost::Prices;
use super::graph::Graph;
use super::language::Term;
use super::read::Source;

/// A term that the user did not write is charged this much, so that rounding does not change for a
/// gain too small for the cost model to vouch for.
const SURCHARGE: f64 = 1.0625;

/// The most passes of a search over the classes.
const SWEEPS: usize = 6;

/// The most visits to a class in a search, for each term of the e-graph.
const VISITS_PER_TERM: usize = 64;

/// The most roots that are counted as sharing a class.
const MAX_SHARERS: usize = 8;

/// How a class is computed.
pub(super) struct Choice<'a> {
    pub term: &'a Term,
    /// Whether the function has this very step.
    pub is_written: bool,
    /// Whether the function has no step at all that gives the class.
    pub is_new: bool,
    /// The number of chosen terms and roots that need the class.
    pub uses: usize,
}

/// The choice for each class that is needed.
pub(super) fn extract<'a>(
    graph: &'a Graph,
    source: &Source,
    prices: &Prices,
) -> HashMap<Id, Choice<'a>> {
    let problem = Problem::new(graph, source, prices);
    let sharers = problem.sharers();
    let starts = [
        problem.as_written.clone(),
        problem.cheapest_trees(|class| if problem.is_root[class] { 0.0 } else { 1.0 }),
        problem.cheapest_trees(|class| match problem.is_root[class] {
            true => 0.0,
            false => 1.0 / sharers[class].max(1) as f64,
        }),
    ];
    let solutions = starts.map(|picks| Solution::new(&problem, picks).improved());

    let mut choices = HashMap::new();
    for part in problem.parts() {
        let price =
            |solution: &Solution| part.iter().map(|&class| solution.price(class)).sum::<f64>();
        let best = solutions.iter().min_by(|a, b| price(a).total_cmp(&price(b)));
        let best = best.expect("there are solutions");
        for class in part.into_iter().filter(|&class| best.uses[class] > 0) {
            let Way { term, is_written, .. } = *best.way(class);
            let ClassData { id, ways } = &problem.classes[class];
            let is_new = !ways.iter().any(|way| way.is_written);
            choices.insert(*id, Choice { term, is_written, is_new, uses: best.uses[class] });
        }
    }
    choices
}

/// A class that is no given value. Operands come before their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Class(u32);
entity_impl!(Class);

struct ClassData<'a> {
    id: Id,
    ways: Vec<Way<'a>>,
}

/// A term with its price.
struct Way<'a> {
    term: &'a Term,
    is_written: bool,
    price: f64,
    operands: Vec<Class>,
}

/// For each class, a position among its ways.
type Picks = SecondaryMap<Class, usize>;

struct Problem<'a> {
    classes: PrimaryMap<Class, ClassData<'a>>,
    is_root: SecondaryMap<Class, bool>,
    as_written: Picks,
}

impl<'a> Problem<'a> {
    fn new(graph: &'a Graph, source: &Source, prices: &Prices) -> Self {
        let written: HashSet<Term> =
            source.steps.iter().map(|step| graph.current(&step.1)).collect();
        let (mut classes, mut numbers) = (PrimaryMap::new(), HashMap::new());
        let mut as_written = Picks::new();
        for id in operands_first(graph) {
            let way = |term: &'a Term| {
                let is_written = written.contains(term);
                let price = prices.term(graph, id, term) * if is_written { 1.0 } else { SURCHARGE };
                let operands = term.classes.iter().filter_map(|id| numbers.get(id).copied());
                Way { term, is_written, price, operands: operands.collect() }
            };
            let ways = graph.terms(id).iter().map(way).collect_vec();
            if !ways[0].term.classes.is_empty() {
                as_written[classes.next_key()] =
                    ways.iter().position(|way| way.is_written).unwrap_or(0);
                numbers.insert(id, classes.push(ClassData { id, ways }));
            }
        }
        let mut is_root = SecondaryMap::new();
        for &root in source.roots.iter().filter_map(|&id| numbers.get(&graph.egraph.find(id))) {
            is_root[root] = true;
        }
        Self { classes, is_root, as_written }
    }

    fn roots(&self) -> impl Iterator<Item = Class> {
        self.classes.keys().filter(|&class| self.is_root[class])
    }

    fn operands(&self, class: Class) -> impl Iterator<Item = Class> {
        self.classes[class].ways.iter().flat_map(|way| way.operands.iter().copied())
    }

    /// The cheapest way for each class, if each user pays the `share` of what an operand costs.
    fn cheapest_trees(&self, share: impl Fn(Class) -> f64) -> Picks {
        let (mut picks, mut charges) = (Picks::new(), SecondaryMap::<Class, f64>::new());
        for (class, data) in &self.classes {
            let total =
                |way: &Way| way.price + way.operands.iter().map(|&x| charges[x]).sum::<f64>();
            let totals = data.ways.iter().map(total).enumerate();
            let (pick, total) =
                totals.min_by(|a, b| a.1.total_cmp(&b.1)).expect("a class has a term");
            (picks[class], charges[class]) = (pick, total.min(f64::MAX) * share(class));
        }
        picks
    }

    /// How many roots could use each class.
    fn sharers(&self) -> SecondaryMap<Class, usize> {
        let mut sharers = SecondaryMap::<Class, usize>::new();
        for root in self.roots() {
            let (mut pending, mut seen) = (self.operands(root).collect_vec(), HashSet::new());
            while let Some(class) = pending.pop() {
                if !self.is_root[class] && sharers[class] < MAX_SHARERS && seen.insert(class) {
                    sharers[class] += 1;
                    pending.extend(self.operands(class));
                }
            }
        }
        sharers
    }

    /// The sets of classes whose choices do not affect each other.
    fn parts(&self) -> Vec<Vec<Class>> {
        let mut sets = UnionFind::new(self.classes.len());
        for class in self.classes.keys() {
            for operand in self.operands(class) {
                sets.union(class.index(), operand.index());
            }
        }
        let mut parts = vec![Vec::new(); self.classes.len()];
        self.classes.keys().for_each(|class| parts[sets.find_mut(class.index())].push(class));
        parts
    }
}

/// The classes of a rebuilt e-graph, each after the operands of all its terms.
fn operands_first(graph: &Graph) -> Vec<Id> {
    let mut edges = DiGraph::<Id, ()>::new();
    let ids = graph.egraph.classes().map(|class| class.id).sorted().collect_vec();
    let nodes: HashMap<_, _> = ids.iter().map(|&id| (id, edges.add_node(id))).collect();
    for id in ids {
        for operand in graph.terms(id).iter().flat_map(|term| &term.classes) {
            edges.add_edge(nodes[operand], nodes[&id], ());
        }
    }
    let order = toposort(&edges, None).expect("the e-graph has no cycles");
    order.into_iter().map(|node| edges[node]).collect()
}

/// Picks, and the number of uses that they give each class. Only a class in use costs anything.
struct Solution<'p, 'a> {
    problem: &'p Problem<'a>,
    picks: Picks,
    uses: SecondaryMap<Class, usize>,
    visits: usize,
}

impl<'p, 'a> Solution<'p, 'a> {
    fn new(problem: &'p Problem<'a>, picks: Picks) -> Self {
        let mut solution = Self { problem, picks, uses: SecondaryMap::new(), visits: 0 };
        solution.count(&problem.roots().collect_vec(), 1);
        solution
    }

    fn way(&self, class: Class) -> &'p Way<'a> {
        &self.problem.classes[class].ways[self.picks[class]]
    }

    fn price(&self, class: Class) -> f64 {
        if self.uses[class] > 0 { self.way(class).price } else { 0.0 }
    }

    fn improved(mut self) -> Self {
        let classes = &self.problem.classes;
        let limit = VISITS_PER_TERM * classes.values().map(|class| class.ways.len()).sum::<usize>();
        for _ in 0..SWEEPS {
            // A class that comes into use will build on those that are in use.
            let spare = self.problem.cheapest_trees(|class| f64::from(self.uses[class] == 0));
            for class in classes.keys().filter(|&class| self.uses[class] == 0) {
                self.picks[class] = spare[class];
            }
            let mut changed = false;
            for (class, data) in classes.iter().rev() {
                for pick in 0..data.ways.len() {
                    if self.uses[class] > 0 && self.visits < limit {
                        changed |= self.try_pick(class, pick);
                    }
                }
            }
            if !changed {
                break;
            }
        }
        self
    }

    /// Changes the way of a class in use if that lowers the total, and returns whether it did.
    fn try_pick(&mut self, class: Class, pick: usize) -> bool {
        let before = self.picks[class];
        let gains = pick != before && self.switch(class, pick) > 0.0;
        if !gains && pick != before {
            self.switch(class, before);
        }
        gains
    }

    /// Changes the way of a class in use, and returns what that saves.
    fn switch(&mut self, class: Class, pick: usize) -> f64 {
        let old = self.way(class);
        self.picks[class] = pick;
        let new = self.way(class);
        // In this order, what both ways need stays in use and is not visited.
        let added = new.price + self.count(&new.operands, 1);
        old.price + self.count(&old.operands, -1) - added
    }

    /// Gives each of `classes` one use more or less. Returns the price of all that thereby comes
    /// into use or goes out of it.
    fn count(&mut self, classes: &[Class], change: isize) -> f64 {
        let (mut pending, mut price) = (classes.to_vec(), 0.0);
        while let Some(class) = pending.pop() {
            let before = self.uses[class];
            self.uses[class] = before.strict_add_signed(change);
            self.visits += 1;
            if before == 0 || self.uses[class] == 0 {
                price += self.way(class).price;
                pending.extend(&self.way(class).operands);
            }
        }
        price
    }
}
