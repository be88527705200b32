//! The reduction of one task of a [`Nest`].

use std::ops::Range;

use itertools::{Itertools, iproduct, izip};
use tfc_ir::kernel::{Algebra, Axis, Reduction};
use tfc_ir::{Dim, cost};

use super::blocks::Block;
use super::formula::{Formula, Known};
use super::nest::{Lanes, Nest, REDUCTION_BLOCK};
use super::walk::{Cursor, Loop, Point, Unroll, shifted, walk};
use crate::element::{Access, Accumulator, Elements};
use crate::loops::V;

/// The most terms that are unrolled whole where lanes hold results.
const MAX_UNROLLED_TERMS: f64 = 4.0;

pub(super) struct Reducer<'f, 'a> {
    pub formula: Formula<'f, 'a>,
    pub reduction: Reduction<'f>,
    pub nest: &'f Nest<'f>,
    /// Which of the nest's blocks of terms are this task's.
    pub blocks: Range<V<'a>>,
}

impl<'a> Reducer<'_, 'a> {
    /// Computes and stores a block of `results`.
    pub fn store(&self, results: &Block<'a>) {
        if self.nest.lanes == Lanes::Sweep {
            return self.sweep(results);
        }
        self.each(results, &self.nest.abreast, &|cursor, vectors| {
            let totals = self.reduce(cursor, vectors);
            self.formula.store(cursor, vectors, &|vector| vec![totals[vector]]);
        });
    }

    /// Gives `body` the vectors of `results`, each at every point of `abreast`.
    fn each(&self, results: &Block<'a>, abreast: &[Axis], body: &dyn Fn(&Cursor<'a>, &[&[Point]])) {
        let unroll = match self.nest.lanes {
            Lanes::Results | Lanes::Sweep => self.nest.unroll,
            Lanes::Terms => Unroll { lanes: 1, vectors: self.nest.rows },
        };
        let offsets = Point::at(&results.origin).spread(abreast);
        walk(self.formula.frame, &results.loops, &results.origin, unroll, &|cursor, vectors| {
            let vectors = iproduct!(vectors, &offsets).map(|(points, by)| shifted(points, by));
            body(cursor, &vectors.collect_vec().iter().map(Vec::as_slice).collect_vec());
        });
    }

    /// The value of the reduction for each of `vectors`.
    fn reduce(&self, cursor: &Cursor<'a>, vectors: &[&[Point]]) -> Vec<Elements<'a>> {
        let frame = self.formula.frame;
        let reduce_block = |index| {
            let terms = self.nest.terms.enter(frame, cursor, index);
            match self.nest.lanes {
                Lanes::Results | Lanes::Sweep => self.across_results(&terms, vectors),
                Lanes::Terms => self.across_terms(&terms, vectors),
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

    /// Takes each block of terms for all of `results` before the next, with their sums on the stack.
    fn sweep(&self, results: &Block<'a>) {
        let (frame, dtype) = (self.formula.frame, self.reduction.dtype);
        // The sums are one more operand, which is dense over the results.
        let (start, mut abreast) = (&results.origin, self.nest.abreast.clone());
        let mut results = Block { origin: start.clone(), loops: results.loops.clone() };
        let mut bytes = Dim::from(dtype.size());
        for axis in results.loops.iter_mut().map(|each| &mut each.axis).chain(&mut abreast) {
            axis.strides.push(bytes);
            bytes = bytes * axis.extent;
        }
        let bytes = bytes.as_usize().expect("a block has constant extents");
        let operand = results.origin.0.push(frame.code.stack(2 * bytes));
        // Each result has the sum of the current run of blocks, and after that its total.
        let places = |cursor: &Cursor<'a>, points: &[Point]| {
            let mut total = Point::at(cursor);
            total.0[operand] = bytes.into();
            [points, &shifted(points, &total)]
                .map(|at| cursor.access(frame, operand, dtype.size(), at))
        };
        let add = |place: &Access<'a>, term| {
            self.combine(Elements::load(dtype, place), term).store(place)
        };
        let each_place = |body: &dyn Fn([Access<'a>; 2], Elements<'a>)| {
            self.each(&results, &abreast, &|cursor, vectors| {
                vectors.iter().for_each(|at| body(places(cursor, at), self.identity(at.len())));
            });
        };

        each_place(&|places, identity| places.iter().for_each(|place| identity.store(place)));
        frame.code.for_each(self.blocks.clone(), REDUCTION_BLOCK, |first| {
            frame.code.for_each(first..self.blocks.end.min(first + REDUCTION_BLOCK), 1, |index| {
                let Block { mut origin, mut loops } = self.nest.terms.enter(frame, start, index);
                origin.0.push(results.origin.0[operand]);
                loops.iter_mut().for_each(|Loop { axis, .. }| _ = axis.strides.push(Dim::ZERO));
                let results = Block { origin, loops: results.loops.clone() };
                self.each(&results, &abreast, &|cursor, vectors| {
                    let terms = Block { origin: cursor.clone(), loops: loops.clone() };
                    for (points, partial) in
                        vectors.iter().zip(self.across_results(&terms, vectors))
                    {
                        add(&places(cursor, points)[0], partial);
                    }
                });
            });
            each_place(&|[sum, total], identity| {
                add(&total, Elements::load(dtype, &sum));
                identity.store(&sum);
            });
        });
        self.each(&results, &abreast, &|cursor, vectors| {
            let total = |at: usize| vec![Elements::load(dtype, &places(cursor, vectors[at])[1])];
            self.formula.store(cursor, vectors, &total);
        });
    }

    /// Reduces a block of `terms` with one accumulator for each vector of results.
    fn across_results(&self, terms: &Block<'a>, vectors: &[&[Point]]) -> Vec<Elements<'a>> {
        let sums = self.accumulators(vectors.iter().map(|points| points.len()));
        let known = self.invariants(terms, vectors);
        let steps = match cost::extent(&self.nest.terms.inner) {
            count if count <= MAX_UNROLLED_TERMS => count as usize,
            _ => self.nest.unroll.vectors.min(2),
        };
        let unroll = Unroll { lanes: 1, vectors: steps };
        walk(self.formula.frame, &terms.loops, &terms.origin, unroll, &|cursor, terms| {
            for (term, (sum, points, known)) in iproduct!(terms, izip!(&sums, vectors, &known)) {
                self.accumulate(*sum, cursor, &shifted(points, &term[0]), known);
            }
        });
        sums.into_iter().map(Accumulator::get).collect()
    }

    /// Reduces a block of `terms` for each of `results`, which are single points, with vectors of
    /// terms whose lanes are combined at the end.
    fn across_terms(&self, terms: &Block<'a>, results: &[&[Point]]) -> Vec<Elements<'a>> {
        let unroll = self.nest.unroll;
        let whole = || self.accumulators(std::iter::repeat_n(unroll.lanes, unroll.vectors));
        let sums = results.iter().map(|_| (whole(), self.accumulators([1])[0])).collect_vec();
        let known = self.invariants(terms, results);
        walk(self.formula.frame, &terms.loops, &terms.origin, unroll, &|cursor, vectors| {
            let each = iproduct!(vectors.iter().enumerate(), izip!(results, &sums, &known));
            for ((index, points), (result, (whole, rest), known)) in each {
                let (sum, lanes) = match points.len() == unroll.lanes {
                    true => (whole[index % whole.len()], unroll.lanes),
                    false => (*rest, 1),
                };
                for points in shifted(points, &result[0]).chunks(lanes) {
                    self.accumulate(sum, cursor, points, known);
                }
            }
        });
        let total = |(whole, rest): (Vec<Accumulator<'a>>, Accumulator<'a>)| {
            let vector =
                whole.into_iter().map(Accumulator::get).tree_reduce(|a, b| self.combine(a, b));
            let halve = |vector: Elements<'a>, step: u32| {
                self.combine(vector, vector.shuffle(vector, |lane| lane ^ (1 << step)))
            };
            let vector = (0..unroll.lanes.ilog2()).fold(vector.expect("there is a vector"), halve);
            self.combine(vector.lane(0), rest.get())
        };
        sums.into_iter().map(total).collect()
    }

    fn invariants(&self, terms: &Block<'a>, vectors: &[&[Point]]) -> Vec<Known<'a>> {
        let factors = self.reduction.factors;
        vectors.iter().map(|at| self.formula.invariants(factors, &terms.origin, at)).collect()
    }

    fn identity(&self, lanes: usize) -> Elements<'a> {
        let Reduction { algebra, dtype, .. } = self.reduction;
        Elements::constant(self.formula.frame.code, dtype, algebra.zero, lanes)
    }

    fn accumulators(&self, lanes: impl IntoIterator<Item = usize>) -> Vec<Accumulator<'a>> {
        lanes.into_iter().map(|lanes| Accumulator::new(self.identity(lanes))).collect()
    }

    fn accumulate(
        &self,
        sum: Accumulator<'a>,
        cursor: &Cursor<'a>,
        points: &[Point],
        known: &Known<'a>,
    ) {
        let factors = self.formula.evaluate_given(self.reduction.factors, cursor, points, known);
        let Algebra { sum: combiner, product, .. } = self.reduction.algebra;
        sum.update(|sum| sum.accumulate(self.formula.frame, combiner, product, &factors));
    }

    fn combine(&self, a: Elements<'a>, b: Elements<'a>) -> Elements<'a> {
        a.binary(self.formula.frame, self.reduction.algebra.sum.op(), b)
    }
}
