//! Lowers an optimised function to kernels: fusion, then layouts, then the memory plan.
//!
//! Fusion comes first because only the values that it leaves in memory need a layout. Each region of
//! control flow is lowered by itself in the same way, and gets its arena from the enclosing one.

mod anchor;
mod control;
mod formula;
mod fuse;
mod graph;
mod group;
mod in_place;
mod layout;
mod memory;
mod pieces;
mod recompute;
mod repack;
mod task;
mod window;

use tfc_ir::kernel::{Address, Base, Body, Input, Plan, Step};
use tfc_ir::{Diagnostic, Function, Span, TensorType};
use tfc_runtime::Tensor;

use self::graph::{Home, Work};
use crate::Session;
use crate::guards::{Checks, Prover};

/// The plan for a function that has been through [`optimise`](crate::optimise).
pub fn lower(function: &Function, session: &Session) -> Result<Plan, Diagnostic> {
    let mut lowering =
        Lowering { session, prover: Prover::default(), constants: Vec::new(), largest: None };
    let body = lowering.body(function)?;
    let inputs = function.params().iter().map(|param| Input {
        name: function.value_name(param.value).unwrap_or_default().to_owned(),
        ty: function.ty(param.value).clone(),
        strides: param.strides.clone(),
    });
    let plan = Plan {
        inputs: inputs.collect(),
        outputs: function.results().iter().map(|&result| function.ty(result).clone()).collect(),
        constants: lowering.constants,
        body,
        largest: lowering.largest,
    };
    plan.verify()?;
    Ok(plan)
}

/// What a function and its regions share.
struct Lowering<'a> {
    session: &'a Session,
    prover: Prover,
    constants: Vec<Tensor>,
    largest: Option<(TensorType, Option<Span>)>,
}

impl Lowering<'_> {
    fn body(&mut self, function: &Function) -> Result<Body, Diagnostic> {
        Ok(self.loop_body(function, 0)?.0)
    }

    /// Lowers a function whose first `carries` results are its first arguments in the next turn.
    /// Gives also which of those it updates in place.
    fn loop_body(
        &mut self,
        function: &Function,
        carries: usize,
    ) -> Result<(Body, Vec<bool>), Diagnostic> {
        let Checks { guards, sizes } = self.prover.enter(function, self.session)?;
        let mut graph = graph::build(function, &fuse::fuse(function, self.session)?, self)?;
        self.prover.leave();
        pieces::fuse_pieces(&mut graph, &self.session.target);
        let in_place = in_place::drop_copies(&mut graph, carries);
        let mut layouts = layout::assign(&graph, &self.session.target);
        if self.session.settings.memory_limit.is_none() {
            repack::repack(&mut graph, &mut layouts, &self.session.target);
        }
        let memory = memory::plan(&graph, self.session)?;

        let in_arena = graph.tasks().map(|task| (&graph.buffers[task.output()], task.span));
        let in_arena = in_arena
            .filter(|(data, _)| data.home == Home::Arena)
            .map(|(data, span)| (data.ty.clone(), span));
        self.largest =
            in_arena.chain(self.largest.take()).max_by_key(|(ty, _)| ty.bytes().estimate() as u64);

        let address = |buffer| match graph.buffers[buffer].home {
            Home::Outside(base) => base.into(),
            Home::Arena => Address { base: Base::Arena, offset: memory.offsets[buffer] },
        };
        let steps = memory.order.iter().map(|&step| match &graph.steps[step] {
            Work::Kernel(task) => {
                Step::Launch(Box::new(task.launch(|buffer| &layouts[buffer], address)))
            }
            Work::Control(control) => control.step(address),
        });
        let steps = steps.collect();
        let in_regions = graph.steps.values().map(|work| match work {
            Work::Kernel(_) => 0,
            Work::Control(control) => control.unplaced_bytes(&graph),
        });
        let fixed_bytes = memory.fixed_bytes.saturating_add(in_regions.max().unwrap_or(0));
        Ok((Body { guards, sizes, steps, arena_bytes: memory.arena_bytes, fixed_bytes }, in_place))
    }
}
