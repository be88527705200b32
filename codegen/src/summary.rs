//! What a profile says of a kernel beside its time: what it computes, and how much work that is.

use itertools::Itertools;
use tfc_ir::kernel::{Band, External, Launch, Step, Term};
use tfc_ir::{Span, cost};

use crate::backend::Assignment;
use crate::schedule::schedule_name;

/// What reports call the schedule of an extension's kernel, which is its own affair.
pub const EXTENSION_SCHEDULE: &str = "extension";

/// One run of a kernel, a band or an extension op.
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
    pub(crate) fn of(step: &Step, emitters: &Assignment) -> Self {
        match step {
            Step::Launch(launch) => Self::of_launch(launch, emitters),
            Step::Band(band) => Self::of_band(band, emitters),
            _ => unreachable!("the host launches only kernels and bands"),
        }
    }

    /// Nothing is known of the work of an extension's kernel but what it reads and writes.
    pub(crate) fn of_external(external: &External) -> Self {
        let results = external.results.iter().map(|result| &result.ty).format(", ");
        Self {
            work: format!("{results} {}", external.op.family()).trim_start().to_owned(),
            span: external.span,
            schedule: EXTENSION_SCHEDULE,
            flops: 0.0,
            bytes: external.tensors().map(|tensor| tensor.ty.bytes().estimate()).sum(),
            cycles: 0.0,
        }
    }

    /// The sum of its members for all blocks, under the name of the dearest.
    fn of_band(band: &Band, emitters: &Assignment) -> Self {
        let members = band.members().map(|member| {
            let (one, n) = (Self::of_launch(&member.launch, emitters), member.blocks().estimate());
            Self { flops: one.flops * n, bytes: one.bytes * n, cycles: one.cycles * n, ..one }
        });
        let members = members.sorted_by(|a, b| b.cycles.total_cmp(&a.cycles)).collect_vec();
        Self {
            work: format!("{} and {} more", members[0].work, members.len() - 1),
            span: members[0].span,
            schedule: "band",
            flops: members.iter().map(|member| member.flops).sum(),
            bytes: members.iter().map(|member| member.bytes).sum(),
            cycles: members.iter().map(|member| member.cycles).sum(),
        }
    }

    fn of_launch(Launch { kernel, source, span, .. }: &Launch, emitters: &Assignment) -> Self {
        let target = &emitters.target(emitters.emitter(kernel));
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
