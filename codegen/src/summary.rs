//! What a profile says of a kernel beside its time: what it computes, and how much work that is.

use itertools::Itertools;
use tfc_ir::kernel::{Launch, Term};
use tfc_ir::{Span, Target, cost};

use crate::schedule::schedule_name;

/// One run of a kernel.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Its result and its ops, in the user's terms.
    pub work: String,
    /// Where the user wrote the first of the values that it computes.
    pub span: Option<Span>,
    /// The name of its schedule.
    pub schedule: &'static str,
    /// The real operations. A function such as `exp` counts as one.
    pub flops: f64,
    /// The bytes that it reads and writes, each counted once.
    pub bytes: f64,
    /// What the cost model expects of one core.
    pub cycles: f64,
}

impl Summary {
    pub(crate) fn of(Launch { kernel, source, span, .. }: &Launch, target: &Target) -> Self {
        let (results, points) = (cost::extent(&kernel.parallel), cost::extent(kernel.axes()));
        let reduction = kernel.reduction().map(|reduction| reduction.node);
        let flops = kernel.nodes.iter().map(|(node, data)| {
            let parts = if data.dtype.is_complex() { 2.0 } else { 1.0 };
            let operations = match &data.term {
                Term::Reduce(_, factors) if factors.len() == 2 => 2.0 * parts * parts,
                Term::Reduce(..) | Term::Unary(..) | Term::Binary(..) => parts,
                _ => 0.0,
            };
            operations * if reduction.is_some_and(|sum| node > sum) { results } else { points }
        });
        let bytes = kernel.operands.iter();
        let bytes = bytes.map(|(operand, dtype)| kernel.elements(operand) * dtype.size() as f64);
        let contraction = source.contraction.as_ref().map(ToString::to_string);
        let ops = source.ops.iter().unique().map(|&op| match &contraction {
            Some(spec) if op == "einsum" => spec.as_str(),
            _ => op,
        });
        let ops = if source.ops.is_empty() { "copy".into() } else { ops.format(" ").to_string() };
        Self {
            work: format!("{} {ops}", source.types[0]),
            span: *span,
            schedule: schedule_name(kernel, target),
            flops: flops.sum(),
            bytes: bytes.sum(),
            cycles: cost::choose(kernel, target).1,
        }
    }
}
