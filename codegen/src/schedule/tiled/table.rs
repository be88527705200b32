//! Scratch memory, and the tables that give the offset of each point of a block.

use std::cell::Cell;

use tfc_ir::Dim;
use tfc_ir::kernel::{Axis, Operand};
use tfc_runtime::abi::ALIGNMENT;

use crate::frame::Frame;
use crate::loops::V;
use crate::module::Word;

/// A thread's scratch memory, handed out from its start.
pub(super) struct Scratch<'f, 'a> {
    frame: &'f Frame<'a>,
    start: V<'a>,
    used: Cell<usize>,
}

impl<'f, 'a> Scratch<'f, 'a> {
    pub fn new(frame: &'f Frame<'a>, start: V<'a>) -> Self {
        Self { frame, start, used: Cell::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.get()
    }

    pub fn take(&self, bytes: usize) -> V<'a> {
        self.start + self.used.replace(self.used() + bytes.next_multiple_of(ALIGNMENT))
    }

    /// The address of a table of where `operand` has each point of the block `axes`.
    pub fn offsets(&self, axes: &[Axis], operand: Operand) -> V<'a> {
        let extent = |axis: &Axis| axis.extent.as_usize().expect("a block has constant extents");
        self.table(
            &axes.iter().map(|axis| (extent(axis), axis.strides[operand])).collect::<Vec<_>>(),
        )
    }

    /// The address of a table of `count` offsets that are `stride` apart.
    pub fn ramp(&self, count: usize, stride: usize) -> V<'a> {
        self.table(&[(count, stride.into())])
    }

    /// A table for extents and strides, innermost first: constant data if they are all constants,
    /// and otherwise filled in here.
    fn table(&self, axes: &[(usize, Dim)]) -> V<'a> {
        let constant = axes.iter().try_fold(vec![0_i64], |inner, &(extent, stride)| {
            let stride = stride.as_constant()?;
            let points = itertools::iproduct!(0..extent as i64, &inner);
            Some(
                points
                    .map(|(index, offset)| offset.wrapping_add(index.wrapping_mul(stride)))
                    .collect(),
            )
        });
        if let Some(offsets) = constant {
            return self.frame.data(offsets.into_iter().map(Word::Integer).collect());
        }
        let code = self.frame.code;
        let table = self.take(8 * axes.iter().map(|(extent, _)| extent).product::<usize>());
        table.at(0).store(code.index(0));
        let mut filled = 1;
        for &(extent, stride) in axes {
            let stride = self.frame.dim(stride);
            code.for_each(code.index(filled)..code.index(filled * extent), 1, |entry| {
                table.word(entry).store(table.word(entry - filled).load_word() + stride);
            });
            filled *= extent;
        }
        table
    }
}
