//! The e-graph of the sizes in some relations, which are all taken to hold.
//!
//! The laws of a ring are not rewrites, since they would fill any graph. Each class has a normal
//! form instead, and a node is merged with what [`Dim`] arithmetic makes of its operands' forms.
//! All that a class records is true of it at any time, so the work may stop anywhere.

use std::collections::HashMap;

use egg::{Analysis, DidMerge, EGraph, Id, Language};
use itertools::Itertools;
use tfc_ir::{Dim, DimComparison, DimOp, DimStep, Relation, Symbol};

use super::bounds::{Congruence, Interval};
use super::rules::{Operation, RULES};

/// How often the rules are applied to every node.
const MAX_ROUNDS: usize = 5;

/// No size is added to a graph with more nodes.
const MAX_NODES: usize = 600;

/// The largest [`weight`] of a size that is added.
const MAX_WEIGHT: usize = 400;

/// How often what is known of a class may improve. Around a cycle that could go on forever.
const MAX_REFINEMENTS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Term {
    Constant(i64),
    Symbol(Symbol),
    Apply(DimOp, [Id; 2]),
}

impl Language for Term {
    type Discriminant = Self;

    fn discriminant(&self) -> Self {
        self.map_children(|_| Id::from(0))
    }

    fn matches(&self, other: &Self) -> bool {
        self.discriminant() == other.discriminant()
    }

    fn children(&self) -> &[Id] {
        if let Self::Apply(_, operands) = self { operands } else { &[] }
    }

    fn children_mut(&mut self) -> &mut [Id] {
        if let Self::Apply(_, operands) = self { operands } else { &mut [] }
    }
}

/// What is known of the value of a class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Known {
    /// The simplest expression for it so far. One that has overflowed says nothing.
    pub form: Dim,
    pub interval: Interval,
    pub congruence: Congruence,
}

impl Known {
    /// What both say, unless they disagree.
    fn meet(self, other: Self) -> Option<Self> {
        let simpler = |&form: &Dim| (weight(form), form);
        Some(Self {
            form: std::cmp::min_by_key(self.form, other.form, simpler),
            interval: self.interval.meet(other.interval)?,
            congruence: self.congruence.meet(other.congruence)?,
        })
    }
}

#[derive(Default)]
struct Knowledge {
    refinements: usize,
    is_contradictory: bool,
}

impl Analysis<Term> for Knowledge {
    type Data = Known;

    fn make(graph: &mut EGraph<Term, Self>, term: &Term, _: Id) -> Known {
        let (interval, congruence) = match *term {
            Term::Constant(value) => (Interval::exactly(value), Congruence::new(0, value)),
            Term::Symbol(_) => (Interval::at_least(0), Congruence::ALL),
            Term::Apply(op, operands) => {
                let [a, b] = operands.map(|operand| graph[operand].data);
                let interval = Interval::apply(op, a.interval, b.interval);
                (interval, Congruence::apply(op, a.congruence, b.congruence))
            }
        };
        Known { form: spelling(graph, *term), interval, congruence }
    }

    fn merge(&mut self, known: &mut Known, other: Known) -> DidMerge {
        if *known == other || self.is_contradictory || self.refinements == MAX_REFINEMENTS {
            return DidMerge(false, false);
        }
        let Some(both) = known.meet(other) else {
            self.is_contradictory = true;
            return DidMerge(false, false);
        };
        let changed = DidMerge(both != *known, both != other);
        self.refinements += usize::from(changed.0);
        *known = both;
        changed
    }
}

/// `term` in normal form, given the forms of its operands.
fn spelling(graph: &EGraph<Term, Knowledge>, term: Term) -> Dim {
    match term {
        Term::Constant(value) => value.into(),
        Term::Symbol(symbol) => symbol.into(),
        Term::Apply(op, [a, b]) => Dim::apply(op, graph[a].data.form, graph[b].data.form),
    }
}

/// How complicated `size` is. A constant is the simplest.
fn weight(size: Dim) -> usize {
    size.fold(&mut |step: DimStep<usize>| match step {
        DimStep::Constant(_) => 1,
        DimStep::Symbol(_) => 2,
        DimStep::Apply(_, a, b) => a.saturating_add(b).saturating_add(1),
        DimStep::Overflow => usize::MAX,
    })
}

/// Classes of equal sizes.
#[derive(Default)]
pub(super) struct Sizes {
    graph: EGraph<Term, Knowledge>,
    added: HashMap<Dim, Id>,
    /// What has been assumed, but for equalities.
    assumed: Vec<(Id, DimComparison, Id)>,
}

impl Sizes {
    /// The graph of `relations` before any rule is applied. One that is too large is left out.
    pub fn assuming(relations: &[Relation]) -> Self {
        let mut sizes = Self::default();
        for relation in relations.iter().flat_map(|&relation| [relation, balanced(relation)]) {
            let (Some(lhs), Some(rhs)) = (sizes.add(relation.lhs), sizes.add(relation.rhs)) else {
                continue;
            };
            match relation.comparison {
                DimComparison::Eq => _ = sizes.graph.union(lhs, rhs),
                comparison => sizes.assumed.push((lhs, comparison, rhs)),
            }
        }
        sizes.assumed.dedup();
        sizes.settle();
        sizes
    }

    /// The graph of `relations` with all that the rules add, unless they show a contradiction.
    pub fn saturated(relations: &[Relation]) -> Option<Self> {
        let mut sizes = Self::assuming(relations);
        for _ in 0..MAX_ROUNDS {
            let before = sizes.progress();
            sizes.apply_rules();
            sizes.settle();
            if sizes.graph.analysis.is_contradictory {
                return None;
            }
            if sizes.progress() == before {
                break;
            }
        }
        Some(sizes)
    }

    pub fn known(&self, class: Id) -> Known {
        self.graph[class].data
    }

    /// Every node and its class, in the order in which the classes were added.
    pub fn terms(&self) -> impl Iterator<Item = (Id, Term)> {
        let classes = self.graph.classes().sorted_by_key(|class| class.id);
        classes.flat_map(|class| class.iter().map(|&term| (class.id, term)))
    }

    pub fn terms_of(&self, class: Id) -> impl Iterator<Item = Term> {
        self.graph[class].iter().copied()
    }

    /// `term` in normal form.
    pub fn spelling(&self, term: Term) -> Dim {
        spelling(&self.graph, term)
    }

    /// What has been assumed, but for equalities, over the forms of the classes.
    pub fn inequalities(&self) -> impl Iterator<Item = Relation> {
        self.assumed.iter().map(|&(lhs, comparison, rhs)| Relation {
            lhs: self.known(lhs).form,
            comparison,
            rhs: self.known(rhs).form,
        })
    }

    fn progress(&self) -> [usize; 3] {
        [self.graph.nodes().len(), self.graph.number_of_classes(), self.graph.analysis.refinements]
    }

    fn add(&mut self, size: Dim) -> Option<Id> {
        if let Some(&class) = self.added.get(&size) {
            return Some(class);
        }
        if self.graph.nodes().len() > MAX_NODES || weight(size) > MAX_WEIGHT {
            return None;
        }
        let class = size.fold(&mut |step| {
            self.graph.add(match step {
                DimStep::Constant(value) => Term::Constant(value),
                DimStep::Symbol(symbol) => Term::Symbol(symbol),
                DimStep::Apply(op, a, b) => Term::Apply(op, [a, b]),
                DimStep::Overflow => unreachable!("an overflow is too heavy to be added"),
            })
        });
        self.added.insert(size, class);
        Some(class)
    }

    fn apply_rules(&mut self) {
        let (mut equal, mut divisions) = (Vec::new(), Vec::new());
        for (class, term) in self.terms() {
            let interval = self.known(class).interval;
            let only_value = interval.low().filter(|_| interval.low() == interval.high());
            equal.extend(only_value.map(|value| (class, value.into())));
            let Term::Apply(op, [a, b]) = term else { continue };
            equal.push((class, self.spelling(term)));
            let operation = Operation { sizes: self, op, a, b };
            equal.extend(RULES.iter().filter_map(|rule| Some((class, rule(operation)?))));
            if matches!(op, DimOp::FloorDiv | DimOp::Mod) {
                divisions.push([a, b]);
            }
        }
        // What is learnt of a quotient says something of its remainder, and the other way round.
        for (op, operands) in [DimOp::FloorDiv, DimOp::Mod].into_iter().cartesian_product(divisions)
        {
            self.graph.add(Term::Apply(op, operands));
        }
        for (class, size) in equal {
            if let Some(other) = self.add(size) {
                self.graph.union(class, other);
            }
        }
    }

    /// Narrows the bounds of the classes by what the analysis, which works upwards, cannot see.
    fn settle(&mut self) {
        self.graph.rebuild();
        for (lhs, comparison, rhs) in self.assumed.clone() {
            if comparison == DimComparison::Ne {
                self.separate(lhs, rhs);
                self.separate(rhs, lhs);
                continue;
            }
            let gap = i64::from(comparison == DimComparison::Lt);
            let moved = |class, by| {
                Interval::apply(DimOp::Add, self.known(class).interval, Interval::exactly(by))
            };
            let (above, below) = (moved(lhs, gap).upwards(), moved(rhs, -gap).downwards());
            self.narrow(rhs, above, Congruence::ALL);
            self.narrow(lhs, below, Congruence::ALL);
        }
        // a % b == r makes a congruent to r
        for (class, term) in self.terms().collect_vec() {
            if let Term::Apply(DimOp::Mod, [a, b]) = term
                && let Some(divisor) = self.known(b).form.as_constant()
                && let Some(remainder) = self.known(class).form.as_constant()
            {
                self.narrow(a, Interval::ALL, Congruence::new(divisor, remainder));
            }
        }
        self.graph.rebuild();
    }

    /// Uses that `class` differs from `other`.
    fn separate(&mut self, class: Id, other: Id) {
        self.graph.analysis.is_contradictory |= self.graph.find(class) == self.graph.find(other);
        let Some(value) = self.known(other).form.as_constant() else { return };
        let interval = self.known(class).interval;
        if interval.low() == Some(value) {
            self.narrow(class, Interval::at_least(value.saturating_add(1)), Congruence::ALL);
        } else if interval.high() == Some(value) {
            self.narrow(class, Interval::at_most(value.saturating_sub(1)), Congruence::ALL);
        }
    }

    fn narrow(&mut self, class: Id, interval: Interval, congruence: Congruence) {
        let mut known = self.known(class);
        let news = Known { interval, congruence, ..known };
        if self.graph.analysis.merge(&mut known, news).0 {
            self.graph.set_analysis_data(class, known);
        }
    }
}

/// The same relation with no negative term on either side, so that `0 <= n - 2` bounds `n` itself.
fn balanced(Relation { lhs, comparison, rhs }: Relation) -> Relation {
    let gap = rhs - lhs;
    let positive = gap.monomials().into_iter().filter(|&(_, coefficient)| coefficient > 0);
    let rhs = positive.fold(Dim::ZERO, |sum, (factors, coefficient)| {
        sum + factors.into_iter().product::<Dim>() * coefficient
    });
    Relation { lhs: rhs - gap, comparison, rhs }
}
