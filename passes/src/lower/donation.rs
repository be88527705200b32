//! Orders steps so that donated inputs can be used: an update of an input, such as `p - rate * g`,
//! waits for the other readers of `p`.
//!
//! This is only a preference. [`Plan::sharing`](tfc_ir::kernel::Plan::sharing) decides, from the
//! finished plan, what may share memory.

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};
use tfc_ir::kernel::Base;

use super::graph::{Buffer, Graph, Home, Work};

/// The inputs that `work` reads, and that have the type of a result that it writes.
pub(super) fn updated_inputs(graph: &Graph, work: &Work) -> Vec<Buffer> {
    let written = work.writes().into_iter().map(|buffer| &graph.buffers[buffer]);
    let results = written.filter(|data| matches!(data.home, Home::Outside(Base::Output(_))));
    let types = results.map(|result| &result.ty).collect_vec();
    let is_updated = |&buffer: &Buffer| {
        let data = &graph.buffers[buffer];
        matches!(data.home, Home::Outside(Base::Input(_))) && types.contains(&&data.ty)
    };
    work.reads().into_iter().filter(is_updated).unique().collect()
}

/// Has each update of an input need the other readers of that, unless they need the update.
pub(super) fn delay_updates(graph: &Graph, needs: &mut DiGraph<(), ()>) {
    let mut readers = SecondaryMap::<Buffer, Vec<NodeIndex>>::new();
    for (step, work) in &graph.steps {
        let node = NodeIndex::new(step.index());
        work.reads().into_iter().unique().for_each(|buffer| readers[buffer].push(node));
    }
    for (step, work) in &graph.steps {
        let update = NodeIndex::new(step.index());
        let is_needed = needs.neighbors_directed(update, petgraph::Incoming).next().is_some();
        for &reader in updated_inputs(graph, work).into_iter().flat_map(|input| &readers[input]) {
            if reader != update
                && !(is_needed && has_path_connecting(&*needs, reader, update, None))
            {
                needs.add_edge(update, reader, ());
            }
        }
    }
}
