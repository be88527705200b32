//! Tensor networks, and the one rule that says what joining two tensors gives and takes.
//!
//! A label may be on any number of tensors. Each partial result counts how many of them it has
//! taken in, and sums the label once it has them all. So its legs depend only on which tensors it
//! holds, not on the order in which they were joined.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;
use tfc_ir::Label;
use tfc_ir::cost::Work;

/// Counts saturate here, far beyond what can run, so that sums and differences stay finite.
const MAX_COUNT: f64 = 1e200;

/// Tensors to be contracted, as sets of labels. Clones share their data.
#[derive(Clone, Debug)]
pub struct Network {
    tensors: Arc<[Legs]>,
    labels: Arc<SecondaryMap<Label, LabelData>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct LabelData {
    extent: f64,
    /// The tensors that have the label, and one more for the output, which no step takes in.
    holders: u32,
}

/// The labels of a tensor or a partial result that the rest of the network still needs.
#[derive(Clone, Debug)]
pub struct Legs {
    /// Sorted by label.
    legs: Arc<[Leg]>,
    elements: f64,
}

#[derive(Clone, Copy, Debug)]
struct Leg {
    label: Label,
    /// How many of the label's holders are inside.
    holders: u32,
}

impl Legs {
    /// The labels, ascending.
    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.legs.iter().map(|leg| leg.label)
    }

    /// Whether `label` is among them.
    pub fn contains(&self, label: Label) -> bool {
        self.legs.binary_search_by_key(&label, |leg| leg.label).is_ok()
    }

    /// The number of labels.
    pub fn rank(&self) -> usize {
        self.legs.len()
    }

    /// The product of their extents.
    pub fn elements(&self) -> f64 {
        self.elements
    }
}

impl Network {
    /// The network of one or more tensors with the labels `inputs`, none of which stretch.
    ///
    /// A label that is on one tensor and not in `output` is taken to be summed beforehand. An
    /// extent below 1 counts as 1, since an empty axis still has strides that must not overflow.
    pub fn new<'a>(
        inputs: impl IntoIterator<Item = &'a [Label]>,
        output: &[Label],
        extent: impl Fn(Label) -> f64,
    ) -> Self {
        let distinct = |term: &[Label]| term.iter().copied().sorted().dedup().collect_vec();
        let inputs = inputs.into_iter().map(distinct).collect_vec();
        let mut labels = SecondaryMap::<Label, LabelData>::new();
        for &label in inputs.iter().flatten().chain(&distinct(output)) {
            let holders = labels[label].holders + 1;
            labels[label] = LabelData { extent: extent(label).max(1.0), holders };
        }
        let network = Self { tensors: Arc::default(), labels: Arc::new(labels) };
        let leg = |label| Leg { label, holders: 1 };
        network.with_tensors(inputs.into_iter().map(|term| network.open(term.into_iter().map(leg))))
    }

    /// The tensors, in the order given.
    pub fn tensors(&self) -> &[Legs] {
        &self.tensors
    }

    /// The extent of one of its labels, which is at least 1.
    pub fn extent(&self, label: Label) -> f64 {
        self.labels[label].extent
    }

    /// The same tensors with other extents for some labels.
    pub(super) fn with_extents(&self, extents: impl IntoIterator<Item = (Label, f64)>) -> Self {
        let mut labels = SecondaryMap::clone(&self.labels);
        extents.into_iter().for_each(|(label, extent)| labels[label].extent = extent);
        let network = Self { tensors: Arc::default(), labels: Arc::new(labels) };
        network.with_tensors(self.tensors.iter().map(|old| network.open(old.legs.iter().copied())))
    }

    /// The network of some disjoint partial results of this one. Its output is whatever the rest of
    /// this network needs from them.
    pub(super) fn with_tensors(&self, tensors: impl IntoIterator<Item = Legs>) -> Self {
        Self { tensors: tensors.into_iter().collect(), labels: Arc::clone(&self.labels) }
    }

    /// The result of joining two disjoint partial results.
    pub(super) fn join(&self, left: &Legs, right: &Legs) -> Legs {
        self.open(merge(left, right))
    }

    /// The result of joining any number of disjoint partial results.
    pub(super) fn join_all<'a>(&self, parts: impl Iterator<Item = &'a Legs>) -> Legs {
        let mut legs = Vec::new();
        parts.for_each(|part| legs.extend_from_slice(&part.legs));
        legs.sort_by_key(|leg| leg.label);
        self.open(legs.chunk_by(|a, b| a.label == b.label).map(|same| Leg {
            label: same[0].label,
            holders: same.iter().map(|leg| leg.holders).sum(),
        }))
    }

    /// The elements of [`join`](Self::join)'s result, and the multiply-adds that make it.
    pub(super) fn measure(&self, left: &Legs, right: &Legs) -> (f64, f64) {
        let (mut elements, mut multiply_adds) = (1.0, 1.0);
        for leg in merge(left, right) {
            let LabelData { extent, holders } = self.labels[leg.label];
            multiply_adds *= extent;
            if leg.holders < holders {
                elements *= extent;
            }
        }
        (elements.min(MAX_COUNT), multiply_adds.min(MAX_COUNT))
    }

    /// What it takes to join two disjoint partial results.
    pub(super) fn work(&self, left: &Legs, right: &Legs) -> Work {
        let (result, multiply_adds) = self.measure(left, right);
        Work { multiply_adds, elements: left.elements + right.elements + result }
    }

    /// Those of `legs` that have a holder outside.
    fn open(&self, legs: impl Iterator<Item = Leg>) -> Legs {
        let legs: Arc<[Leg]> =
            legs.filter(|leg| leg.holders < self.labels[leg.label].holders).collect();
        let elements: f64 = legs.iter().map(|leg| self.labels[leg.label].extent).product();
        Legs { legs, elements: elements.min(MAX_COUNT) }
    }
}

/// Each label of either side once, with the holders of both.
fn merge(left: &Legs, right: &Legs) -> impl Iterator<Item = Leg> {
    let (left, right) = (left.legs.iter().copied(), right.legs.iter().copied());
    left.merge_join_by(right, |a, b| a.label.cmp(&b.label))
        .map(|sides| sides.reduce(|a, b| Leg { label: a.label, holders: a.holders + b.holders }))
}
