//! The schedule for everything but matrix products: a nest of loops with vectors along one axis.
//!
//! Elementwise kernels and reductions take it, and so do contractions in which each element is used
//! about once. Tiny matrices with a long batch axis get their vectors along the batch. A fold
//! takes its steps in order, and so has vectors only across its results.

use tfc_ir::kernel::{Algebra, Form, Kernel, Node, Reduction};
use tfc_ir::{Target, cost};

use super::blocks::{Block, Blocks, arrange, take_digit, weighty};
use super::formula::{self, Formula};
use super::split::Parts;
use super::walk::{Cursor, Loop, Point, Unroll, nest, walk};
use super::{Call, Emitted};
use crate::element::{Accumulator, Elements};
use crate::loops::V;

/// The points in a task: enough to hide the cost of finding its block, few enough to stay in cache.
const TASK_POINTS: usize = 4096;

/// The fewest results in a task whose vectors hold results, so that it reads whole cache lines.
const MIN_TASK_RESULTS: usize = 64;

/// The points that are combined on their own before they join the total. Summing in two levels
/// keeps the rounding error of a long sum small.
const REDUCTION_BLOCK: usize = 1024;

/// The independent sums that it takes to hide the latency of an addition.
const REDUCTION_UNROLL: usize = 4;

/// What the lanes of a vector hold.
#[derive(Clone, Copy, PartialEq)]
enum Lanes {
    /// Neighbouring results.
    Results,
    /// Neighbouring terms of one result.
    Terms,
}

pub(super) struct Nest<'k> {
    kernel: &'k Kernel,
    lanes: Lanes,
    unroll: Unroll,
    /// A task computes one part of one of these.
    results: Blocks,
    terms: Blocks,
    parts: Parts,
}

impl<'k> Nest<'k> {
    pub fn plan(kernel: &'k Kernel, parts: Parts, target: &Target) -> Self {
        let axis = cost::vector_axis(kernel, target).map(|(axis, _)| axis);
        let (lanes, result_lead, term_lead) =
            match axis.and_then(|a| a.checked_sub(kernel.parallel.len())) {
                Some(axis) => (Lanes::Terms, None, Some(axis)),
                None => (Lanes::Results, axis, None),
            };
        let unroll = formula::unroll(kernel, axis.and_then(|axis| kernel.axes().nth(axis)), target);
        let operands = weighty(kernel, &kernel.operands.keys().collect::<Vec<_>>());
        let terms = arrange(&kernel.reduced, term_lead.as_slice(), &operands);
        let terms = Blocks::new(&terms, REDUCTION_BLOCK, unroll.points());

        let limit = TASK_POINTS / cost::extent(&kernel.reduced).max(1.0) as usize;
        let (limit, unit) = match lanes {
            Lanes::Results => (limit.max(MIN_TASK_RESULTS), unroll.points()),
            Lanes::Terms => (limit.max(1), 1),
        };
        let results =
            Blocks::new(&arrange(&kernel.parallel, result_lead.as_slice(), &operands), limit, unit);
        Self { kernel, lanes, unroll, parts: parts.at_most(terms.count()), results, terms }
    }

    pub fn emit(&self, call: &Call) -> Emitted {
        let (frame, kernel) = (&call.frame, self.kernel);
        let formula = Formula { frame, kernel };
        frame.code.for_each(call.tasks.clone(), 1, |mut task| {
            let index = take_digit(frame, &mut task, self.results.count());
            let part = take_digit(frame, &mut task, self.parts.count);
            let (origin, blocks) = self.parts.enter(frame, &call.origin, part, self.terms.count());
            let block = self.results.enter(frame, &origin, index);
            if let Form::Fold { initial, next, running } = &kernel.form {
                return walk(
                    frame,
                    &block.loops,
                    &block.origin,
                    self.unroll,
                    &|cursor, vectors| {
                        fold(formula, [initial, next], *running, cursor, vectors);
                    },
                );
            }
            let Some(reduction) = kernel.reduction() else {
                return formula.store_box(&block.loops, &block.origin);
            };
            let reducer = Reducer { formula, reduction, nest: self, blocks };
            let unroll = if self.lanes == Lanes::Terms { Unroll::NONE } else { self.unroll };
            walk(frame, &block.loops, &block.origin, unroll, &|cursor, vectors| {
                let totals = reducer.reduce(cursor, vectors);
                formula.store(cursor, vectors, &|vector| vec![totals[vector]]);
            });
        });

        let Unroll { lanes, vectors } = self.unroll;
        let what = if self.lanes == Lanes::Terms { "terms" } else { "results" };
        let mut description =
            format!("nest: {vectors} vectors of {lanes} {what}; results in {}", self.results);
        if kernel.reduction().is_some() {
            description += &format!("; terms in {}", self.terms);
        }
        let (tasks, parts) = (self.results.count() * self.parts.count, self.parts.count);
        Emitted { description, tasks, parts, grain: 1, scratch_bytes: 0 }
    }
}

/// Takes the steps of a [`Form::Fold`] for each of `vectors`.
fn fold<'a>(
    formula: Formula<'_, 'a>,
    [initial, next]: [&[Node]; 2],
    running: bool,
    cursor: &Cursor<'a>,
    vectors: &[&[Point]],
) {
    let start = |points: &&[Point]| {
        formula.evaluate(initial, cursor, points, &[]).into_iter().map(Accumulator::new).collect()
    };
    let carries: Vec<Vec<Accumulator>> = vectors.iter().map(start).collect();
    let current =
        |vector: usize| carries[vector].iter().map(|carry| carry.get()).collect::<Vec<_>>();
    let steps = formula.kernel.reduced.iter().rev().map(|axis| Loop::whole(formula.frame, axis));
    nest(formula.frame, &steps.collect::<Vec<_>>(), cursor, &|cursor| {
        for (vector, points) in vectors.iter().enumerate() {
            let values = formula.evaluate(next, cursor, points, &current(vector));
            carries[vector].iter().zip(values).for_each(|(carry, value)| carry.update(|_| value));
        }
        if running {
            formula.store(cursor, vectors, &current);
        }
    });
    if !running {
        formula.store(cursor, vectors, &current);
    }
}

/// The reduction of one task.
struct Reducer<'f, 'a> {
    formula: Formula<'f, 'a>,
    reduction: Reduction<'f>,
    nest: &'f Nest<'f>,
    /// Which of the nest's blocks of terms are this task's.
    blocks: std::ops::Range<V<'a>>,
}

impl<'a> Reducer<'_, 'a> {
    /// The value of the reduction for each of `vectors`.
    fn reduce(&self, cursor: &Cursor<'a>, vectors: &[&[Point]]) -> Vec<Elements<'a>> {
        let frame = self.formula.frame;
        let reduce_block = |index| {
            let block = self.nest.terms.enter(frame, cursor, index);
            match self.nest.lanes {
                Lanes::Results => self.across_results(&block, vectors),
                Lanes::Terms => vec![self.across_terms(&block)],
            }
        };
        if (self.blocks.end - self.blocks.start).known() == Some(1) {
            return reduce_block(self.blocks.start);
        }
        let totals = self.accumulators(vectors.iter().map(|points| points.len()));
        frame.code.for_each(self.blocks.clone(), 1, |index| {
            for (total, partial) in totals.iter().zip(reduce_block(index)) {
                total.update(|total| self.combine(total, partial));
            }
        });
        totals.into_iter().map(Accumulator::get).collect()
    }

    /// Reduces a block with one accumulator for each vector of results.
    fn across_results(&self, block: &Block<'a>, vectors: &[&[Point]]) -> Vec<Elements<'a>> {
        let sums = self.accumulators(vectors.iter().map(|points| points.len()));
        let unroll =
            Unroll { lanes: 1, vectors: self.nest.unroll.vectors.min(REDUCTION_UNROLL / 2) };
        walk(self.formula.frame, &block.loops, &block.origin, unroll, &|cursor, terms| {
            for (term, (sum, points)) in itertools::iproduct!(terms, sums.iter().zip(vectors)) {
                let points: Vec<Point> = points.iter().map(|point| point.plus(&term[0])).collect();
                self.accumulate(*sum, cursor, &points);
            }
        });
        sums.into_iter().map(Accumulator::get).collect()
    }

    /// Reduces a block for one result, with vectors of terms whose lanes are combined at the end.
    fn across_terms(&self, block: &Block<'a>) -> Elements<'a> {
        let unroll = self.nest.unroll;
        let sums = self.accumulators(std::iter::repeat_n(unroll.lanes, unroll.vectors));
        let rest = self.accumulators([1])[0];
        walk(self.formula.frame, &block.loops, &block.origin, unroll, &|cursor, vectors| {
            for (points, &sum) in vectors.iter().zip(sums.iter().cycle()) {
                self.accumulate(if points.len() == 1 { rest } else { sum }, cursor, points);
            }
        });
        let vector = sums.into_iter().map(Accumulator::get).reduce(|a, b| self.combine(a, b));
        let lanes = vector
            .into_iter()
            .flat_map(|vector| (0..vector.lanes()).map(move |lane| vector.lane(lane)));
        lanes.fold(rest.get(), |a, b| self.combine(a, b))
    }

    fn accumulators(&self, lanes: impl IntoIterator<Item = usize>) -> Vec<Accumulator<'a>> {
        let Reduction { algebra, dtype, .. } = self.reduction;
        let identity =
            |lanes| Elements::constant(self.formula.frame.code, dtype, algebra.zero, lanes);
        lanes.into_iter().map(identity).map(Accumulator::new).collect()
    }

    fn accumulate(&self, sum: Accumulator<'a>, cursor: &Cursor<'a>, points: &[Point]) {
        let factors = self.formula.evaluate(self.reduction.factors, cursor, points, &[]);
        let Algebra { sum: combiner, product, .. } = self.reduction.algebra;
        sum.update(|sum| sum.accumulate(self.formula.frame, combiner, product, &factors));
    }

    fn combine(&self, a: Elements<'a>, b: Elements<'a>) -> Elements<'a> {
        a.binary(self.formula.frame, self.reduction.algebra.sum.op(), b)
    }
}
