//! Puts a function into the e-graph as it is written.
//!
//! An op that the language cannot say, or that must not be regrouped, stays outside: its operands
//! are roots, which have to be computed somehow, and its results are given values.

use std::collections::HashMap;

use cranelift_entity::{EntityRef, EntitySet};
use egg::Id;
use itertools::Itertools;
use tfc_ir::{
    BinaryOp, Dim, EinsumSpec, Function, InstData, Label, Op, Order, Semiring, UnaryOp, Value,
    accumulator,
};
use tfc_runtime::DType;

use super::analysis::{Axis, Facts};
use super::graph::Graph;
use super::language::{Algebra, Operand, Operator, Term, labels_of};
use crate::Session;

/// A larger einsum is left to the search for its order, which is too costly to run twice.
pub(crate) const MAX_OPERANDS: usize = 32;

/// A function in terms of classes.
#[derive(Default)]
pub(super) struct Source {
    /// The class of each value, labelled with the value's axes. Along any other axis it repeats.
    pub values: HashMap<Value, Operand>,
    /// The values that ops inside the e-graph compute, in program order, each with its term.
    pub steps: Vec<(Value, Term)>,
    /// The classes that are needed outside the e-graph.
    pub roots: Vec<Id>,
}

/// Adds `function`, of which the values in `fixed` are the same in every call, to `graph`.
pub(super) fn read(
    graph: &mut Graph,
    function: &Function,
    fixed: &EntitySet<Value>,
    session: &Session,
) -> Source {
    let mut reader = Reader { graph, function, fixed, session, source: Source::default() };
    function.params().iter().for_each(|param| reader.give(param.value));
    for (_, inst) in function.insts() {
        if let Some(operand) = reader.understand(inst) {
            reader.source.values.insert(inst.result(), operand);
        } else {
            reader.require(&inst.args);
            inst.results.iter().for_each(|&result| reader.give(result));
        }
        if let Op::Binary(BinaryOp::Add | BinaryOp::Sub) = inst.op {
            reader.graph.egraph[reader.source.values[&inst.result()].class].data.is_sum = true;
        }
    }
    reader.require(function.results());
    reader.source
}

struct Reader<'a> {
    graph: &'a mut Graph,
    function: &'a Function,
    fixed: &'a EntitySet<Value>,
    session: &'a Session,
    source: Source,
}

impl Reader<'_> {
    fn require(&mut self, values: &[Value]) {
        self.source.roots.extend(values.iter().map(|value| self.source.values[value].class));
    }

    fn give(&mut self, value: Value) {
        let (ty, long) = (self.function.ty(value), self.long_axes(value));
        let extent = |axis: usize| self.session.estimate(ty.shape[axis]).max(1.0);
        let axes = long.iter().map(|&axis| Axis { extent: extent(axis), origin: (value, axis) });
        let is_fixed = self.fixed.contains(value);
        let facts = Facts { dtype: ty.dtype, axes: axes.collect(), is_sum: false, is_fixed };
        self.graph.egraph.analysis.given.insert(value, facts);

        let labels = long.into_iter().map(Label::new).collect_vec();
        let class = self.graph.egraph.add(Term::new(Operator::Given(value), &[], &labels));
        self.source.values.insert(value, Operand { class, labels });
    }

    /// The axes of `value` that are not known to have extent 1.
    fn long_axes(&self, value: Value) -> Vec<usize> {
        self.function.ty(value).shape.iter().positions(|&extent| extent != Dim::ONE).collect()
    }

    /// The result of `inst`, unless it stays outside.
    fn understand(&mut self, inst: &InstData) -> Option<Operand> {
        let [result] = inst.results[..] else { return None };
        let ty = self.function.ty(result);
        // Each op on a narrow float rounds, and a regrouped intermediate could overflow.
        if accumulator(ty.dtype) != ty.dtype || ty.shape.contains(&Dim::ZERO) {
            return None;
        }
        match &inst.op {
            Op::Transpose(permutation) => self.view(inst, permutation.inverse().axes()),
            Op::Broadcast { axes, .. } => self.view(inst, axes),
            Op::Reshape(_) => self.unit_reshape(inst),
            Op::Einsum { spec, order: Order::Auto, semiring }
                if inst.args.len() <= MAX_OPERANDS =>
            {
                self.einsum(inst, spec, Algebra { dtype: ty.dtype, semiring: *semiring })
            }
            Op::Unary(_) | Op::Binary(_) if ty.dtype != DType::Bool => self.elementwise(inst),
            _ => None,
        }
    }

    /// `value` under these labels for its axes.
    fn operand(&self, value: Value, label: impl Fn(usize) -> Label) -> Operand {
        let Operand { class, labels } = &self.source.values[&value];
        Operand { class: *class, labels: labels.iter().map(|axis| label(axis.index())).collect() }
    }

    /// Whether `value` could be `operand`. It cannot where a guard makes a symbol 1.
    fn fits(&self, value: Value, operand: &Operand) -> bool {
        operand.labels.iter().all(|axis| self.function.ty(value).shape[axis.index()] != Dim::ONE)
    }

    /// The result of an op that moves each axis of its operand to the place in `axes`.
    fn view(&self, inst: &InstData, axes: &[usize]) -> Option<Operand> {
        let view = self.operand(inst.args[0], |axis| Label::new(axes[axis]));
        self.fits(inst.result(), &view).then_some(view)
    }

    /// The result of a reshape, if it only adds and drops axes of extent 1.
    fn unit_reshape(&self, inst: &InstData) -> Option<Operand> {
        let values = [inst.args[0], inst.result()];
        let [old, new] = values.map(|value| &self.function.ty(value).shape);
        let [from, to] = values.map(|value| self.long_axes(value));
        if !from.iter().map(|&axis| old[axis]).eq(to.iter().map(|&axis| new[axis])) {
            return None;
        }
        let axes: HashMap<usize, usize> = from.into_iter().zip(to).collect();
        Some(self.operand(values[0], |axis| Label::new(axes[&axis])))
    }

    fn einsum(&mut self, inst: &InstData, spec: &EinsumSpec, algebra: Algebra) -> Option<Operand> {
        let (output, shapes) = (spec.output(), inst.args.iter().map(|&arg| self.function.ty(arg)));
        let extents = spec.extents(shapes.map(|ty| &ty.shape[..]));
        // The axes of the result are the first labels.
        let position = |label: Label| {
            let axis = output.iter().position(|&kept| kept == label);
            Label::new(axis.unwrap_or(output.len() + label.index()))
        };
        let operands = inst.args.iter().zip(spec.inputs());
        let operands = operands.map(|(&arg, term)| self.operand(arg, |axis| position(term[axis])));
        let operands = operands.collect_vec();

        let held = labels_of(&operands);
        // A sum along an axis on which all operands repeat is a multiple, which no term can say.
        let counts = |label: Label| {
            !output.contains(&label)
                && extents[label] != Dim::ONE
                && !held.contains(&position(label))
        };
        let only_moves = matches!(&operands[..], [only]
            if only.labels == held && held.iter().all(|label| label.index() < output.len()));
        if !output.iter().all_unique() || spec.labels().any(counts) || only_moves {
            return None;
        }
        self.step(inst.result(), Operator::Product(algebra), &operands)
    }

    fn elementwise(&mut self, inst: &InstData) -> Option<Operand> {
        let dtype = self.function.ty(inst.result()).dtype;
        let algebra = Algebra { dtype, semiring: Semiring::Arithmetic };
        let mut operands = inst.args.iter().map(|&arg| self.operand(arg, Label::new)).collect_vec();
        let spans = |operand: &Operand| operand.labels.iter().copied().sorted().collect_vec();
        let operator = match inst.op {
            Op::Binary(BinaryOp::Mul) => Operator::Product(algebra),
            Op::Unary(UnaryOp::Neg) => {
                operands.push(self.graph.add(Operator::MinusOne(algebra), &[], |_| true));
                Operator::Product(algebra)
            }
            Op::Binary(BinaryOp::Div) if dtype.is_float() && operands[1].labels.is_empty() => {
                operands[1] = self.graph.add(Operator::Reciprocal, &operands[1..], |_| true);
                Operator::Product(algebra)
            }
            // A broadcast addend is usually a shift, which is there to keep what follows accurate.
            _ if !operands.iter().map(spans).all_equal() => return None,
            Op::Binary(BinaryOp::Add) => Operator::Add,
            Op::Binary(BinaryOp::Sub) => Operator::Sub,
            _ => return None,
        };
        self.step(inst.result(), operator, &operands)
    }

    /// Adds the step that gives `value`, whose axes are the first labels.
    fn step(&mut self, value: Value, operator: Operator, operands: &[Operand]) -> Option<Operand> {
        let rank = self.function.ty(value).rank();
        let (term, labels) = self.graph.step(operator, operands, |label| label.index() < rank);
        let result = Operand { class: self.graph.egraph.add(term.clone()), labels };
        self.fits(value, &result).then(|| {
            self.source.steps.push((value, term));
            result
        })
    }
}
