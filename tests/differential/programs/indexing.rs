//! Gathers and scatters, whose indices repeat, fall outside their axes and reach the ends of `i64`.

use itertools::Itertools;
use tfc_ir::{Dim, Indexing, Op};
use tfc_runtime::DType;

use super::Generator;
use crate::data::{Elements, one_in, pick, shuffled};
use crate::draft::Node;

/// How the points of a gather's result, or of a scatter's updates, reach into an operand.
struct Access {
    shape: Vec<Dim>,
    axes: Vec<Indexing>,
    indices: Vec<Node>,
}

impl Generator {
    pub(super) fn gather(&mut self, x: Node) -> Option<Node> {
        let Access { shape, axes, indices } = self.access(x, 0)?;
        self.draft.push(Op::Gather { shape, axes }, &[&[x], &indices[..]].concat())
    }

    pub(super) fn scatter(&mut self, x: Node) -> Option<Node> {
        let overhang = pick(self.rng(), &[0, 0, 2]);
        let Access { shape, axes, indices } = self.access(x, overhang)?;
        let updates = self.relative(x, &shape);
        let (combine, facts) = self.combiner(&[[x, updates]]);
        let args = [&[x, updates], &indices[..]].concat();
        self.draft.vouch(Op::Scatter { axes, combine }, &args, &facts).pop()
    }

    /// An access to `x` whose windows may be `overhang` longer than the axes that are indexed.
    fn access(&mut self, x: Node, overhang: usize) -> Option<Access> {
        let extents = self.draft.ty(x).shape;
        let indexed = extents.iter().map(|_| !one_in(self.rng(), 3)).collect_vec();
        let window = |(&extent, &indexed): (&Dim, &bool)| match indexed {
            true => self.window(extent, 2).map(|window| window + overhang),
            false => self.window(extent, 8),
        };
        let windows = extents.iter().zip(&indexed).map(window).collect_vec();

        // The windows come first among these, and then the axes that only the indices depend on.
        let mut unplaced = windows.iter().flatten().copied().collect_vec();
        let window_count = unplaced.len();
        unplaced.extend((0..pick(self.rng(), &[0, 1, 1, 1, 2])).map(|_| self.extent()));
        let order = match self.rng().bool() {
            true => shuffled(self.rng(), unplaced.len()),
            false => (window_count..unplaced.len()).chain(0..window_count).collect(),
        };
        let shape = order.iter().map(|&axis| unplaced[axis]).collect_vec();
        if !self.fits(&shape) {
            return None;
        }
        let mut places = (0..).map(|axis| order.iter().position(|&placed| placed == axis));
        let indexing = |(window, &indexed): (&Option<Dim>, &bool)| Indexing {
            indexed,
            along: window.and_then(|_| places.next()?),
        };
        let axes = windows.iter().zip(&indexed).map(indexing).collect_vec();

        let batch = order.iter().positions(|&axis| axis >= window_count).collect_vec();
        let style = self.rng().u8(..8);
        let index = |(&extent, _)| self.indices(extent, &shape, &batch, style);
        let indices = extents.iter().zip(&indexed).filter(|axis| *axis.1).map(index).collect();
        Some(Access { shape, axes, indices })
    }

    /// The extent of a window on an axis, or once in `rarely` none. An empty axis must have one.
    fn window(&mut self, extent: Dim, rarely: usize) -> Option<Dim> {
        let largest = self.draft.largest(extent);
        let part = self.rng().usize(largest.min(1)..=largest).into();
        let window = pick(self.rng(), &[extent, extent, extent, extent.minimum(2), part]);
        (largest == 0 || !one_in(self.rng(), rarely)).then_some(window)
    }

    /// Indices of this `shape` into an axis of `extent`. Most styles vary only along `batch`.
    fn indices(&mut self, extent: Dim, shape: &[Dim], batch: &[usize], style: u8) -> Node {
        let elements = Elements::Indices(self.draft.largest(extent));
        match style {
            0 => {
                let start = elements.tensor(self.rng(), DType::I64, &[]).get(&[]).unwrap();
                self.splat(DType::I64, shape, start)
            }
            1 => self.leaf(DType::I64, shape, elements),
            2 => self.operand(DType::I64, shape, true),
            3 => {
                let dtype = pick(self.rng(), &[DType::I32, DType::I8, DType::U16]);
                let narrow = self.repeated(dtype, shape, batch.to_vec(), elements);
                self.converted(narrow, DType::I64).expect("integers are exact")
            }
            4 => {
                let axes = (0..shape.len()).filter(|_| self.rng().bool()).collect();
                self.repeated(DType::I64, shape, axes, elements)
            }
            _ => self.repeated(DType::I64, shape, batch.to_vec(), elements),
        }
    }
}
