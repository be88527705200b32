//! Checks, branches and loops, with random programs in their regions.
//!
//! A loop is judged by induction: the body may assume some facts of each carry, and returns only
//! values of which they hold again. Every `while` counts its turns, so it ends.

use itertools::Itertools;
use tfc_ir::{BinaryOp, Combiner, CompareOp, Dim, Op, Region, TensorType};
use tfc_runtime::DType;
use tfc_runtime::abi::MAX_CHECK_VALUES;

use super::Generator;
use super::elementwise::TAME;
use crate::data::{Elements, one_in, pick};
use crate::draft::Node;
use crate::exactness::{Facts, Origin, is_inexact};

/// The type of a region's parameter, and what the region may assume of it.
type Param = (TensorType, Facts);

impl Generator {
    /// A check that mostly holds, with a message of its own.
    pub(super) fn check(&mut self, x: Node) -> Option<Node> {
        let mut args = vec![self.condition(x)];
        if self.rng().bool() {
            let excuse = self.leaf(DType::Bool, &[], Elements::Any);
            args[0] = self.draft.push(Op::Binary(BinaryOp::Or), &[args[0], excuse])?;
        }
        let count = pick(self.rng(), &[0, 1, 1, 2, 2, 3, 3, MAX_CHECK_VALUES]);
        args.extend((0..count).map(|_| self.operand(DType::I64, &[], false)));
        let places = (0..count).map(|value| format!(" {{{value}}}")).join(",");
        let message = format!("check {} fails{places}", self.rng().u16(..));
        self.draft.vouch(Op::Check { message }, &args, &[]);
        Some(x)
    }

    /// An `if` whose first branch decides the types of the results.
    pub(super) fn branch(&mut self, x: Node) -> Option<Node> {
        let condition = self.condition(x);
        let mut args = [vec![x], self.fixed(x)].concat();
        let mut types = Vec::new();
        let (branches, [first, second]) =
            self.two_regions(self.params(&args), &mut args, |generator, second, params| {
                let last = generator.steps(params[0], 4);
                if second {
                    return types.iter().map(|ty| generator.of_type(ty)).collect();
                }
                let mut results = vec![last, generator.recent(), generator.recent()];
                results.truncate(pick(generator.rng(), &[0, 1, 1, 1, 1, 2, 2, 3]));
                types = results.iter().map(|&result| generator.draft.ty(result)).collect();
                results
            });
        let facts = first.iter().zip(second).map(|(a, b)| a.facts.or(b.facts)).collect_vec();
        args.insert(0, condition);
        self.draft.vouch(Op::If { branches }, &args, &facts).first().copied()
    }

    /// A `while` that takes up to four turns, and may stop sooner for its data.
    pub(super) fn repeat(&mut self, x: Node) -> Option<Node> {
        let (mut args, mut params) = self.carries(x);
        let (carries, counter) = (args.len(), self.rng().usize(..=args.len()));
        let dtype = pick(self.rng(), &[DType::I32, DType::I64, DType::U8]);
        let start = self.splat(dtype, &[], 0_i64);
        args.insert(counter, start);
        params.insert(counter, (self.draft.ty(start), start.facts));
        let facts = params.iter().map(|param| param.1).collect_vec();

        let fixed = [vec![self.limit(dtype)?], self.fixed(x)].concat();
        params.extend(self.params(&fixed));
        args.extend(fixed);
        let ([condition, body], _) =
            self.two_regions(params, &mut args, |generator, is_body, params| {
                let mut others = params[..=carries].to_vec();
                let count = others.remove(counter);
                if !is_body {
                    return vec![generator.goes_on(count, params[carries + 1], others[0])];
                }
                let one = generator.splat(dtype, &[], 1_i64);
                let next = generator.draft.push(Op::Binary(BinaryOp::Add), &[count, one]);
                let mut results = generator.next_carries(&others, others[0]);
                results.insert(counter, next.expect("integers are exact"));
                results
            });
        let results = self.draft.vouch(Op::While { condition, body }, &args, &facts);
        Some(results[usize::from(counter == 0)])
    }

    /// A `scan` over the first axis of `x`, or with `x` as a carry.
    pub(super) fn scan(&mut self, x: Node) -> Option<Node> {
        let over_x = self.draft.ty(x).shape.first().copied().filter(|_| self.rng().bool());
        let length = over_x.unwrap_or_else(|| self.extent());
        if self.draft.largest(length) > if self.draft.depth() == 0 { 40 } else { 5 } {
            return None;
        }
        let mut sequences = Vec::from_iter(over_x.map(|_| x));
        let step_shape = self.draft.ty(x).shape.split_off(sequences.len());
        let shape = [&[length], &step_shape[..]].concat();
        while self.fits(&shape) && one_in(self.rng(), 3) {
            sequences.push(self.relative(x, &shape));
        }
        let (mut args, mut params) = match over_x {
            None => self.carries(x),
            Some(_) if one_in(self.rng(), 4) => Default::default(),
            Some(_) => {
                let first = self.relative(x, &step_shape);
                self.carries(first)
            }
        };
        let (carries, fixed) = (args.len(), self.fixed(x));
        for (mut ty, facts) in self.params(&sequences) {
            ty.shape.remove(0);
            params.push((ty, facts));
        }
        params.extend(self.params(&fixed));
        args.extend(sequences.iter().chain(&fixed));

        let params = self.draft.enter(&params);
        let start = if sequences.is_empty() { params[0] } else { params[carries] };
        let mut results = self.next_carries(&params[..carries], start);
        let mut facts = params[..carries].iter().map(|param| param.facts).collect_vec();
        let stacked = self.stacked(start, length);
        facts.extend(stacked.iter().map(|slice| slice.facts));
        results.extend(stacked);
        let body = self.draft.leave();
        args.extend(&body.captured);

        let (body, sequences, reverse) =
            (body.finish(&results), sequences.len(), self.rng().bool());
        self.draft
            .vouch(Op::Scan { body, length, carries, sequences, reverse }, &args, &facts)
            .pop()
    }

    /// Facts that follow from `first`, and that a turn of a loop has a fair chance to restore.
    pub(super) fn invariant(&mut self, dtype: DType, first: Facts) -> Facts {
        first.or(match is_inexact(dtype) {
            false => Facts::given(dtype, None),
            true if first.origin < Origin::Regrouped && self.rng().bool() => {
                Facts::exact(None, Origin::Arithmetic)
            }
            true => Facts::exact(Some(TAME), Origin::Plain),
        })
    }

    /// A next value for `carry`, of its type and with its facts, after some `steps` from `start`.
    pub(super) fn next_turn(&mut self, carry: Node, start: Node, steps: usize) -> Node {
        let TensorType { dtype, shape } = self.draft.ty(carry);
        let mut next = if self.draft.ty(start).shape == shape { start } else { carry };
        let mut last = start;
        for _ in 0..steps {
            last = self.step(last).unwrap_or(last);
            next = if self.draft.ty(last).shape == shape { last } else { next };
        }
        if self.draft.ty(last).shape != shape {
            next = self.mixed(next, last).unwrap_or(next);
        }
        let holds = |node: &Node| carry.facts.follow_from(node.facts);
        let converted = self.converted(next, dtype).filter(holds);
        converted.or_else(|| self.tamed(next, dtype).filter(holds)).unwrap_or(carry)
    }

    /// `x` plus something that depends on all of `other`, which has any type.
    fn mixed(&mut self, x: Node, other: Node) -> Option<Node> {
        let TensorType { dtype, shape } = self.draft.ty(x);
        let digest = self.digest(other)?;
        let digest = self.tamed(digest, dtype)?;
        let spread = self.draft.push(Op::Broadcast { shape, axes: Vec::new() }, &[digest])?;
        self.draft.push(Op::Binary(BinaryOp::Add), &[x, spread])
    }

    /// An `i32` scalar that depends on all of `x`.
    fn digest(&mut self, x: Node) -> Option<Node> {
        let axes = (0..self.draft.ty(x).rank()).collect();
        let integers = self.converted(x, DType::I32)?;
        self.draft.push(Op::Reduce { combiner: Combiner::Sum, axes }, &[integers])
    }

    /// A bool scalar that is mostly true: a constant, an input, or one that depends on `x`.
    fn condition(&mut self, x: Node) -> Node {
        let digest = self.rng().bool().then(|| self.digest(x)).flatten();
        let computed = digest.and_then(|digest| self.tamed(digest, DType::Bool));
        computed.unwrap_or_else(|| self.leaf(DType::Bool, &[], Elements::Any))
    }

    /// Operands that never change: old values, and constants that might move into a region.
    fn fixed(&mut self, x: Node) -> Vec<Node> {
        let TensorType { dtype, shape } = self.draft.ty(x);
        let count = pick(self.rng(), &[0, 1, 1, 2, 3]);
        let operand = |_| match self.rng().u8(..3) {
            0 => self.splat(dtype, &shape, 2_i64),
            1 => self.partner(x),
            _ => self.recent(),
        };
        (0..count).map(operand).collect()
    }

    /// The first values of a loop's carries, starting with `x`, and the parameters for them. Those
    /// of one type have the same facts, so that they can change places.
    fn carries(&mut self, x: Node) -> (Vec<Node>, Vec<Param>) {
        let mut firsts = vec![x];
        while firsts.len() < 4 && self.rng().bool() {
            firsts.push(if self.rng().bool() { self.partner(x) } else { self.recent() });
        }
        let mut params = self.params(&firsts);
        params.iter_mut().for_each(|(ty, facts)| *facts = self.invariant(ty.dtype, *facts));
        let shared = |(ty, facts): &Param| {
            let twins = params.iter().filter(|other| other.0 == *ty);
            (ty.clone(), twins.map(|other| other.1).fold(*facts, Facts::or))
        };
        (firsts, params.iter().map(shared).collect())
    }

    /// What a body returns for `carries`, the first of which takes in `start`. Some are passed
    /// through, and some change places.
    fn next_carries(&mut self, carries: &[Node], start: Node) -> Vec<Node> {
        let mut results = Vec::new();
        for (position, &carry) in carries.iter().enumerate() {
            let takes_in = position == 0 && start.value != carry.value;
            let mixed = takes_in.then(|| self.mixed(carry, start)).flatten();
            let steps = pick(self.rng(), &[0, 0, 1, 2, 3, 4]);
            results.push(self.next_turn(carry, mixed.unwrap_or(carry), steps));
        }
        for (a, b) in (0..carries.len()).tuple_combinations() {
            let [first, second] = [a, b].map(|at| (self.draft.ty(carries[at]), carries[at].facts));
            if first == second && self.rng().bool() {
                results.swap(a, b);
            }
        }
        results
    }

    /// Slices for a scan of `length` to stack, of which the last is made from `start`.
    fn stacked(&mut self, start: Node, length: Dim) -> Vec<Node> {
        let mut slices = vec![self.recent(), self.recent(), self.steps(start, 2)];
        slices.drain(..pick(self.rng(), &[0, 1, 2, 2, 2, 3]));
        slices.retain(|&slice| self.fits(&[vec![length], self.draft.ty(slice).shape].concat()));
        slices
    }

    /// The number of turns of a `while`, which may be 0 or less.
    fn limit(&mut self, dtype: DType) -> Option<Node> {
        let limit = match self.rng().bool() {
            true => self.leaf(dtype, &[], Elements::Whole(4)),
            false => {
                let turns = self.extent().minimum(4);
                self.size(turns)
            }
        };
        self.converted(limit, dtype)
    }

    /// `count < limit`, and now and then a condition on `carry` as well.
    fn goes_on(&mut self, count: Node, limit: Node, carry: Node) -> Node {
        let mut holds = self.draft.push(Op::Compare(CompareOp::Lt), &[count, limit]);
        if one_in(self.rng(), 3) {
            let other = self.steps(carry, 1);
            let other = self.condition(other);
            holds = holds.and_then(|it| self.draft.push(Op::Binary(BinaryOp::And), &[it, other]));
        }
        holds.expect("integers are exact")
    }

    /// `x` after up to `most` steps.
    fn steps(&mut self, x: Node, most: usize) -> Node {
        (0..self.rng().usize(..=most)).fold(x, |x, _| self.step(x).unwrap_or(x))
    }

    /// A value whose type is `ty` if the guards hold, and mostly the last of that shape.
    fn of_type(&mut self, ty: &TensorType) -> Node {
        let last = self.shaped(&ty.shape).pop().filter(|_| !one_in(self.rng(), 3));
        let last = last.and_then(|node| self.converted(node, ty.dtype));
        last.unwrap_or_else(|| self.operand(ty.dtype, &ty.shape, false))
    }

    fn params(&self, args: &[Node]) -> Vec<Param> {
        args.iter().map(|&arg| (self.draft.ty(arg), arg.facts)).collect()
    }

    /// Two regions that take the same `params`, and their results. `build` is told whether it makes
    /// the second. What either captures is added to both, and to `args`.
    fn two_regions(
        &mut self,
        mut params: Vec<Param>,
        args: &mut Vec<Node>,
        mut build: impl FnMut(&mut Self, bool, &[Node]) -> Vec<Node>,
    ) -> ([Region; 2], [Vec<Node>; 2]) {
        let [(mut first, first_results), (second, second_results)] = [false, true].map(|second| {
            let nodes = self.draft.enter(&params);
            let results = build(self, second, &nodes);
            let region = self.draft.leave();
            params.extend(self.params(&region.captured));
            args.extend(&region.captured);
            (region, results)
        });
        for (ty, facts) in self.params(&second.captured) {
            first.param(ty, facts);
        }
        let regions = [first.finish(&first_results), second.finish(&second_results)];
        (regions, [first_results, second_results])
    }
}
