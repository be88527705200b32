//! Tiling across steps: finds the kernels that are to go through a shared label block by block.
//!
//! Each kernel starts as a cluster. The values are taken from the largest down, and the clusters that
//! write and read each are merged if one band is predicted to be faster. A cluster runs in the place of
//! its last member, so every step between its members that needs one of them must be a member too.

use std::collections::BTreeSet;

use cranelift_entity::{EntityRef, SecondaryMap};
use itertools::Itertools;
use petgraph::graph::{DiGraph, NodeIndex};
use tfc_ir::Diagnostic;

use super::cost::Costs;
use super::cuts::{self, Cut};
use super::strand::Partials;
use super::{Band, Fate, Flow, Layouts, labels, rebuild};
use crate::Session;
use crate::lower::graph::{Graph, Step, Work};
use crate::lower::memory;

/// The most members of a band, which bounds the work of this pass for each step.
const MAX_MEMBERS: usize = 24;

/// The working sets to try for a block, in level-2 caches.
const BUDGETS: [f64; 3] = [0.125, 0.5, 1.0];

/// A larger block must be predicted to take at most this share of the time of a smaller one, which
/// leaves room in the cache for what is fetched meanwhile.
const MAX_LARGER_TIME: f64 = 0.95;

/// Kernels that need less than this share of the level-2 cache find their operands there anyway.
const MIN_WORKING_SET: f64 = 0.5;

/// A band must be predicted to take at most this share of the time, since the model is coarse.
const MAX_TIME: f64 = 0.9;

/// The share allowed to a band that keeps a bulge out of memory, which also lowers the peak. Its
/// block is costed before it has layouts of its own, and those often save more than this.
const MAX_TIME_FOR_BULGE: f64 = 1.2;

/// A bulge is a value at least this many times as large as each operand that its kernel takes
/// from outside the band.
const BULGE: f64 = 4.0;

#[derive(Clone, Default)]
struct Cluster {
    /// In order.
    members: Vec<Step>,
    cuts: Vec<Cut>,
    cycles: f64,
}

struct Clusters<'a> {
    flow: &'a Flow<'a>,
    costs: Costs<'a>,
    needs: DiGraph<(), ()>,
    /// The last member of the cluster of each step.
    lasts: SecondaryMap<Step, Step>,
    /// The clusters of several members, at their last.
    bands: SecondaryMap<Step, Option<Cluster>>,
}

pub(super) fn form(
    graph: &mut Graph,
    layouts: &mut Layouts,
    session: &Session,
) -> Result<(), Diagnostic> {
    let flow = Flow::new(graph, layouts, session);
    let mut clusters = Clusters::new(&flow);
    let size = |step: &Step| flow.bytes(&graph.buffers[flow.task(*step).output()].ty);
    let writers = graph.steps.keys().filter(|&step| flow.may_be_member(step));
    for writer in writers.sorted_by(|a, b| size(b).total_cmp(&size(a))) {
        let readers = &flow.readers[flow.task(writer).output()];
        // If the value must be stored, its first reader can still find it in cache.
        if !clusters.merge(writer, readers) && readers.len() > 1 {
            clusters.merge(writer, &readers[..1]);
        }
    }

    let (mut steps, mut partials) = (Vec::new(), Partials::after(graph));
    for step in graph.steps.keys().filter(|&step| clusters.lasts[step] == step) {
        let Some(Cluster { members, cuts, .. }) = &clusters.bands[step] else {
            steps.push(Fate::Kept(step));
            continue;
        };
        let mut band = Band::default();
        let totals = band.add_strands(&flow, members, cuts, &mut partials)?;
        steps.push(Fate::new(Work::Band(band)));
        steps.extend(totals.into_iter().map(|total| Fate::new(Work::Kernel(total))));
    }
    partials.add_to(graph, layouts);
    rebuild(graph, steps);
    Ok(())
}

impl<'a> Clusters<'a> {
    fn new(flow: &'a Flow<'a>) -> Self {
        let mut lasts = SecondaryMap::new();
        flow.graph.steps.keys().for_each(|step| lasts[step] = step);
        let needs = memory::needs(flow.graph, |_| 0.0);
        Self { flow, costs: Costs::new(flow), needs, lasts, bands: SecondaryMap::new() }
    }

    /// Makes one cluster of those of `writer` and its `readers`, if it can and that pays.
    fn merge(&mut self, writer: Step, readers: &[Step]) -> bool {
        let Some((lasts, members)) = self.closure(writer, readers) else { return false };
        if lasts.len() == 1 {
            return true;
        }
        let Some(band) = self.best_band(members) else { return false };
        let is_bulge = self.is_private_bulge(writer, &band.members);
        let allowed = if is_bulge { MAX_TIME_FOR_BULGE } else { MAX_TIME };
        let apart = |&last: &Step| match &self.bands[last] {
            Some(band) => band.cycles,
            None => allowed * self.costs.launched(self.costs.serial(last)),
        };
        if band.cycles >= lasts.iter().map(apart).sum() {
            return false;
        }
        let last = band.members[band.members.len() - 1];
        lasts.into_iter().for_each(|old| self.bands[old] = None);
        band.members.iter().for_each(|&member| self.lasts[member] = last);
        self.bands[last] = Some(band);
        true
    }

    fn is_private_bulge(&self, writer: Step, members: &[Step]) -> bool {
        let (flow, task) = (self.flow, self.flow.task(writer));
        let bytes = |buffer| flow.bytes(&flow.graph.buffers[buffer].ty);
        let made = members.iter().map(|&member| flow.task(member).output()).collect_vec();
        let stored = task.inputs().filter(|buffer| !made.contains(buffer));
        let largest = stored.map(bytes).fold(flow.session.target.l2_bytes as f64, f64::max);
        flow.is_private(task.output(), members) && bytes(task.output()) >= BULGE * largest
    }

    /// The clusters that must merge if those of `writer` and `readers` do, and all their members.
    fn closure(&self, writer: Step, readers: &[Step]) -> Option<(BTreeSet<Step>, Vec<Step>)> {
        let mut pending = readers.iter().chain([&writer]).map(|&s| self.lasts[s]).collect_vec();
        let end = *pending.iter().max()?;
        let (mut lasts, mut members) = (BTreeSet::new(), Vec::new());
        while let Some(last) = pending.pop() {
            if !lasts.insert(last) {
                continue;
            }
            let own = self.bands[last].as_ref().map_or(std::slice::from_ref(&last), |b| &b.members);
            members.extend(own);
            if members.len() > MAX_MEMBERS || !self.flow.may_be_member(last) {
                return None;
            }
            for member in own {
                let node = NodeIndex::new(member.index());
                let users = self.needs.neighbors_directed(node, petgraph::Incoming);
                let users = users.map(|user| self.lasts[Step::new(user.index())]);
                pending.extend(users.filter(|&user| user <= end));
            }
        }
        members.sort();
        Some((lasts, members))
    }

    /// The fastest way to run `members` as a band, if there is one.
    fn best_band(&self, members: Vec<Step>) -> Option<Cluster> {
        let (flow, cache) = (self.flow, self.flow.session.target.l2_bytes as f64);
        if cuts::working_set(flow, &members, &[]) < MIN_WORKING_SET * cache {
            return None;
        }
        let labels = cuts::ranked(flow, &members, labels::shared(flow, &members));
        let choices =
            BUDGETS.iter().filter_map(|n| cuts::choose(flow, &members, &labels, n * cache));
        let choices = choices.unique_by(|cuts| cuts.iter().map(|cut| cut.block).collect_vec());
        let costed = choices.map(|cuts| (self.costs.band(&members, &cuts), cuts));
        let better = |small: (f64, _), large: (f64, _)| {
            if large.0 < MAX_LARGER_TIME * small.0 { large } else { small }
        };
        let (cycles, cuts) = costed.reduce(better)?;
        Some(Cluster { members, cuts, cycles })
    }
}
