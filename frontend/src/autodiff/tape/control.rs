//! The two sweeps through control flow. Each has an op of its own, and what the regions store goes
//! from one to the other as further results: stacked by a scan, and by an `if` with zeros for the
//! branch that it does not take.

use cranelift_entity::EntitySet;
use itertools::{Itertools, chain};
use tfc_ir::{BinaryOp, Builder, Derivative, Diagnostic, Dim, InstData, Op, TensorType, Value};
use tfc_runtime::ErrorKind;

use super::{Backward, Change, Recording, Tape};
use crate::autodiff::control::{check_repeatable, stride};
use crate::autodiff::emit::{self, Copies, or_zeros, present, refill, zeros};
use crate::autodiff::marks::Scope;
use crate::autodiff::transpose::not_linear;
use crate::compose::{self, append, enclose};

type Values = Vec<Option<Value>>;

/// An instruction with regions that has linear operands.
pub(super) struct Nested<'a> {
    kind: Kind<'a>,
    stored: Vec<TensorType>,
}

enum Kind<'a> {
    If(Branches<'a>),
    Scan(Loop<'a>),
    /// A block, which stores nothing.
    Block {
        op: &'a Op,
        tape: Tape<'a>,
        /// Whether a loop's body plays it and no other, and so keeps it from the forward pass.
        is_apart: bool,
    },
}

impl<'a> Nested<'a> {
    /// `linear` gives the marks of each region, and `fixed` has the operands that never change.
    pub fn new(
        inst: &'a InstData,
        linear: impl Fn(usize) -> Scope<'a>,
        fixed: &EntitySet<Value>,
    ) -> Result<Option<Self>, Diagnostic> {
        let (kind, stored) = match &inst.op {
            Op::If { branches } => {
                let change =
                    |&arg| if fixed.contains(arg) { Change::Never } else { Change::Passed };
                let changes = inst.args[1..].iter().map(change).collect_vec();
                let tape = |at: usize| Tape::of_region(&branches[at], linear(at), &changes);
                let tapes = [tape(0)?, tape(1)?];
                let stored = tapes.iter().flat_map(storable_types).collect();
                (Kind::If(Branches { op: &inst.op, tapes }), stored)
            }
            &Op::Scan { ref body, length, carries, sequences, reverse } => {
                let mut changes = vec![Change::Never; inst.args.len()];
                changes[..carries].fill(Change::Carried);
                changes[carries..][..sequences].fill(Change::Passed);
                let known = (0..carries).filter(|&at| !linear(0).has(body.params()[at].value));
                let counters = known.filter_map(|at| Some((at, stride(body, at)?)));
                let counters = counters.collect_vec();
                counters.iter().for_each(|&(at, _)| changes[at] = Change::Passed);
                let mut tape = Tape::of_region(body, linear(0), &changes)?;
                if let Ok(Nested { kind: Kind::Block { is_apart, .. }, .. }) =
                    tape.nested.values_mut().exactly_one()
                {
                    *is_apart = true;
                }
                let mut stored = storable_types(&tape);
                stored.iter_mut().for_each(|ty| ty.shape.insert(0, length));
                (Kind::Scan(Loop { tape, length, carries, sequences, reverse, counters }), stored)
            }
            Op::Block { derivative: Derivative::Reverse(_), .. } => return Ok(None),
            Op::Block { body, .. } => {
                check_repeatable(body)?;
                let tape = Tape::new(body, linear(0))?;
                (Kind::Block { op: &inst.op, tape, is_apart: false }, Vec::new())
            }
            Op::While { .. } => {
                let message = "reverse mode cannot go through a while loop whose turns are not \
                               known beforehand: use a scan or `for_loop`, forward mode, or a rule \
                               of your own";
                return Err(Diagnostic::new(ErrorKind::Unsupported, message));
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { kind, stored }))
    }

    pub fn stored_types(&self) -> &[TensorType] {
        &self.stored
    }

    /// Adds the known part of the instruction, which has the results that are not `linear`.
    pub fn record(
        &self,
        out: &mut Builder,
        args: &[Option<Value>],
        linear: &[bool],
    ) -> Result<Recording, Diagnostic> {
        let values = match &self.kind {
            Kind::If(branches) => branches.record(out, args, linear)?,
            Kind::Scan(scan) => scan.record(out, args, linear)?,
            Kind::Block {
                op: Op::Block { derivative: Derivative::Recomputed, .. }, tape, ..
            } => {
                let body = enclose(out, &present(args), |out, params| {
                    let args = refill(args, &mut params.iter().copied());
                    Ok(known_results(&tape.record(out, &args)?, linear))
                })?;
                append(out, Op::Block { body, derivative: Derivative::Recomputed }, &present(args))?
            }
            // The block stays whole, so that its known results keep their rule at the next order.
            Kind::Block { op, tape, .. } => {
                let args = instantiated(out, tape, args, &(0..args.len()).collect_vec())?;
                let results = append(out, Op::clone(op), &args)?.into_iter().zip(linear);
                results.filter_map(|(result, &is_linear)| (!is_linear).then_some(result)).collect()
            }
        };
        let mut values = values.into_iter();
        let results = linear.iter().map(|&is| if is { None } else { values.next() }).collect();
        Ok(Recording { results, stored: values.collect() })
    }

    /// What to add to the cotangents of the operands.
    pub fn play(
        &self,
        out: &mut Builder,
        step: &Backward,
        stored: &[Value],
        totals: &mut Copies,
    ) -> Result<Values, Diagnostic> {
        match &self.kind {
            Kind::If(branches) => branches.play(out, step, stored),
            Kind::Scan(scan) => scan.play(out, step, stored, totals),
            Kind::Block { tape, is_apart: false, .. } => recompute(out, tape, step, totals),
            Kind::Block { tape, is_apart: true, .. } => {
                let so_far = step.inst.args.iter().map(|&arg| totals.take(arg)).collect_vec();
                let stored = tape.record(out, &step.known())?.stored;
                tape.play(out, &step.known(), &stored, &step.cotangents, &so_far)
            }
        }
    }
}

/// The types in which stored values leave a region. Its guards do not hold out there, and a size
/// must not be negative even so.
fn storable_types(tape: &Tape) -> Vec<TensorType> {
    let storable =
        |ty: TensorType| TensorType::new(ty.dtype, ty.shape.iter().map(|n| n.maximum(0)));
    tape.stored_types().into_iter().map(storable).collect()
}

/// The `stored` values of `tape` in their [`storable_types`].
fn storable(out: &mut Builder, tape: &Tape, stored: &[Value]) -> Result<Vec<Value>, Diagnostic> {
    stored.iter().zip(storable_types(tape)).map(|(&value, ty)| out.conform(value, ty)).collect()
}

fn known_results(recording: &Recording, linear: &[bool]) -> Vec<Value> {
    let results = recording.results.iter().zip(linear);
    results.filter_map(|(&result, &is_linear)| result.filter(|_| !is_linear)).collect()
}

/// What `totals` has for the parameters of `tape` at `positions`, and zeros where it has nothing.
fn instantiated(
    out: &mut Builder,
    tape: &Tape,
    totals: &[Option<Value>],
    positions: &[usize],
) -> Result<Vec<Value>, Diagnostic> {
    let ty = |at: usize| tape.function.ty(tape.function.params()[at].value);
    positions.iter().map(|&at| or_zeros(out, totals[at], ty(at))).collect()
}

/// A list of `count` that has `values` at `positions`.
fn placed(count: usize, positions: &[usize], values: impl IntoIterator<Item = Value>) -> Values {
    let mut list = vec![None; count];
    positions.iter().zip(values).for_each(|(&at, value)| list[at] = Some(value));
    list
}

struct Branches<'a> {
    op: &'a Op,
    tapes: [Tape<'a>; 2],
}

impl Branches<'_> {
    fn record(
        &self,
        out: &mut Builder,
        args: &[Option<Value>],
        linear: &[bool],
    ) -> Result<Vec<Value>, Diagnostic> {
        let condition = args[0].ok_or_else(|| not_linear(self.op).at(out.span()))?;
        self.branch(out, condition, &present(&args[1..]), |out, taken, params| {
            let args = refill(&args[1..], &mut params.iter().copied());
            let recording = self.tapes[taken].record(out, &args)?;
            let mut results = known_results(&recording, linear);
            for (position, tape) in self.tapes.iter().enumerate() {
                results.extend(match position == taken {
                    true => storable(out, tape, &recording.stored)?,
                    false => storable_types(tape).iter().map(|ty| zeros(out, ty)).try_collect()?,
                });
            }
            Ok(results)
        })
    }

    fn play(
        &self,
        out: &mut Builder,
        step: &Backward,
        stored: &[Value],
    ) -> Result<Values, Diagnostic> {
        let known = step.known();
        let (condition, args) = (known[0].ok_or_else(|| not_linear(self.op))?, &known[1..]);
        let linear = args.iter().positions(Option::is_none).collect_vec();
        let operands = [stored.to_vec(), present(args), present(&step.cotangents)].concat();
        let terms = self.branch(out, condition, &operands, |out, taken, params| {
            let (stored, others) = params.split_at(stored.len());
            let stored: [_; 2] = stored.split_at(self.tapes[0].stored_types().len()).into();
            let mut others = others.iter().copied();
            let (args, given) = (refill(args, &mut others), refill(&step.cotangents, &mut others));
            let totals = self.tapes[taken].play(out, &args, stored[taken], &given, &[])?;
            instantiated(out, &self.tapes[taken], &totals, &linear)
        })?;
        Ok([vec![None], placed(args.len(), &linear, terms)].concat())
    }

    /// Adds an `if` whose regions `write` makes, given the position of each.
    fn branch(
        &self,
        out: &mut Builder,
        condition: Value,
        args: &[Value],
        write: impl Fn(&mut Builder, usize, &[Value]) -> Result<Vec<Value>, Diagnostic>,
    ) -> Result<Vec<Value>, Diagnostic> {
        let region = |at| enclose(out, args, |out, params| write(out, at, params));
        let op = Op::If { branches: [region(0)?, region(1)?] };
        append(out, op, &[&[condition], args].concat())
    }
}

struct Loop<'a> {
    tape: Tape<'a>,
    length: Dim,
    carries: usize,
    sequences: usize,
    reverse: bool,
    /// The carries that count, each with its stride. Playing counts back, so they are not stored.
    counters: Vec<(usize, Dim)>,
}

impl Loop<'_> {
    /// One item for each operand, as those of the carries, the sequences and the others.
    fn groups<'v, T>(&self, items: &'v [T]) -> [&'v [T]; 3] {
        let (carried, rest) = items.split_at(self.carries);
        let (sequences, fixed) = rest.split_at(self.sequences);
        [carried, sequences, fixed]
    }

    /// Which parameters of the body are linear. Such a carry may start from a known zero.
    fn linear_params(&self) -> Vec<bool> {
        self.tape.function.params().iter().map(|param| self.tape.linear.has(param.value)).collect()
    }

    fn record(
        &self,
        out: &mut Builder,
        args: &[Option<Value>],
        linear: &[bool],
    ) -> Result<Vec<Value>, Diagnostic> {
        let args = args.iter().zip(self.linear_params());
        let args = args.map(|(arg, is_linear)| arg.filter(|_| !is_linear)).collect_vec();
        let [carried, sequences, fixed] = self.groups(&args).map(present);
        let body = |out: &mut Builder, params: &[Value]| {
            let recording = self.tape.record(out, &refill(&args, &mut params.iter().copied()))?;
            let stored = storable(out, &self.tape, &recording.stored)?;
            Ok([known_results(&recording, linear), stored].concat())
        };
        emit::scan(out, (self.length, self.reverse), [&carried, &sequences, &fixed], body)
    }

    /// A scan in the other direction. It carries the cotangents of the carries, and the totals of
    /// the operands that never change; it stacks the cotangents of the sequences.
    fn play(
        &self,
        out: &mut Builder,
        step: &Backward,
        stored: &[Value],
        totals: &mut Copies,
    ) -> Result<Values, Diagnostic> {
        let (is_linear, known) = (self.linear_params(), step.known());
        let positions = (0..known.len()).collect_vec();
        let [carries, slices, shared] = self
            .groups(&positions)
            .map(|group| group.iter().copied().filter(|&at| is_linear[at]).collect_vec());
        let mut carried: Vec<_> =
            carries.iter().map(|&at| step.cotangent(out, at)).try_collect()?;
        for &at in &shared {
            carried.push(step.take_total(out, totals, at)?);
        }
        for &(at, stride) in &self.counters {
            let start = known[at].expect("a counter is not linear");
            let turns = counter_like(out, start, self.length)?;
            let stride = counter_like(out, start, stride)?;
            let distance = out.push(Op::Binary(BinaryOp::Mul), &[turns, stride])?;
            carried.push(out.push(Op::Binary(BinaryOp::Add), &[start, distance])?);
        }
        let (stacks, [_, sequences, fixed]) =
            (&step.cotangents[self.carries..], self.groups(&known));
        let walked = [stored.to_vec(), present(stacks), present(sequences)].concat();
        let summed = chain!(&carries, &shared).copied().collect_vec();

        let body = |out: &mut Builder, params: &[Value]| {
            let params = &mut params.iter().copied();
            let mut cotangents = placed(self.carries, &carries, &mut *params);
            let totals = placed(known.len(), &shared, &mut *params);
            let mut counts = vec![None; self.carries];
            for (&(at, stride), next) in self.counters.iter().zip(&mut *params) {
                let stride = counter_like(out, next, stride)?;
                counts[at] = Some(out.push(Op::Binary(BinaryOp::Sub), &[next, stride])?);
            }
            let stored = params.take(stored.len()).collect_vec();
            cotangents.extend(refill(stacks, params));
            let args = [counts.clone(), refill(&known[self.carries..], params)].concat();
            let totals = self.tape.play(out, &args, &stored, &cotangents, &totals)?;
            let sums = instantiated(out, &self.tape, &totals, &summed)?;
            Ok([sums, present(&counts), instantiated(out, &self.tape, &totals, &slices)?].concat())
        };
        let course = (self.length, !self.reverse);
        let mut terms = emit::scan(out, course, [&carried, &walked, &present(fixed)], body)?;
        terms.drain(summed.len()..carried.len());
        Ok(placed(known.len(), &[summed, slices].concat(), terms))
    }
}

/// `size` in the dtype of `counter`.
fn counter_like(out: &mut Builder, counter: Value, size: Dim) -> Result<Value, Diagnostic> {
    let (dtype, size) = (out.ty(counter).dtype, out.push(Op::Size(size), &[])?);
    compose::convert(out, size, dtype)
}

/// Both sweeps of a block, inside a scan of one turn. No pass merges what that computes with the
/// forward pass, and it cannot run before its cotangents are there.
///
/// It carries the totals that its operands have already, so that blocks which share an operand do
/// not each keep a cotangent for it.
fn recompute(
    out: &mut Builder,
    tape: &Tape,
    step: &Backward,
    totals: &mut Copies,
) -> Result<Values, Diagnostic> {
    let known = step.known();
    let so_far = step.inst.args.iter().map(|&arg| totals.take(arg)).collect_vec();
    let linear = known.iter().positions(Option::is_none);
    let (carried, stacked): (Vec<_>, Vec<_>) = linear.partition(|&at| so_far[at].is_some());
    let returned = [&carried[..], &stacked].concat();
    let body = |out: &mut Builder, params: &[Value]| {
        let params = &mut params.iter().copied();
        let [so_far, args, cotangents] =
            [&so_far, &known, &step.cotangents].map(|x| refill(x, params));
        let stored = tape.record(out, &args)?.stored;
        let totals = tape.play(out, &args, &stored, &cotangents, &so_far)?;
        instantiated(out, tape, &totals, &returned)
    };
    let fixed = [present(&known), present(&step.cotangents)].concat();
    let mut terms = emit::scan(out, (Dim::ONE, false), [&present(&so_far), &[], &fixed], body)?;
    for stack in &mut terms[carried.len()..] {
        let shape = out.ty(*stack).shape[1..].to_vec();
        *stack = compose::reshape(out, *stack, shape)?;
    }
    Ok(placed(known.len(), &returned, terms))
}
