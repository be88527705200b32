//! Axes as users write them, and their resolution to positions that are distinct and in range.

use std::ops::RangeFull;

use itertools::Itertools;
use tfc_ir::{Diagnostic, Dim, Op};
use tfc_runtime::ErrorKind;

use crate::trace::Trace;

/// The axes that a reduction combines: one as in `-1`, several as in `[0, 2]`, or all as in `..`.
#[derive(Clone, Debug)]
pub struct Axes {
    /// `None` stands for all.
    listed: Option<Vec<isize>>,
    kept: bool,
}

impl Axes {
    /// The same axes, which stay in the result with extent 1, as with NumPy's `keepdims`.
    pub fn keep(axes: impl Into<Self>) -> Self {
        Self { kept: true, ..axes.into() }
    }

    /// The positions among `rank` axes, ascending.
    pub(crate) fn resolve(&self, op: &str, rank: usize) -> Result<Vec<usize>, Diagnostic> {
        match &self.listed {
            None => Ok((0..rank).collect()),
            Some(axes) => Ok(resolve_all(op, axes, rank)?.into_iter().sorted().collect()),
        }
    }

    /// Gives `reduced` back the axes at `positions` of `shape`, with extent 1, if they are kept.
    pub(crate) fn restore(
        &self,
        trace: &mut Trace,
        reduced: tfc_ir::Value,
        shape: &[Dim],
        positions: &[usize],
    ) -> Result<tfc_ir::Value, Diagnostic> {
        if !self.kept {
            return Ok(reduced);
        }
        let mut shape = shape.to_vec();
        positions.iter().for_each(|&axis| shape[axis] = Dim::ONE);
        trace.builder.push(Op::Reshape(shape), &[reduced])
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self { listed: None, kept: false }
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self { listed: Some(axes), kept: false }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        axes.to_vec().into()
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes.to_vec().into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

/// The position of `axis` among `rank` axes.
pub(crate) fn resolve(op: &str, axis: isize, rank: usize) -> Result<usize, Diagnostic> {
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
    position.filter(|&position| position < rank).ok_or_else(|| {
        Diagnostic::new(
            ErrorKind::Axis,
            format!("{op}: axis {axis} is out of range for rank {rank}"),
        )
    })
}

/// The positions of `axes`, in their order.
pub(super) fn resolve_all(op: &str, axes: &[isize], rank: usize) -> Result<Vec<usize>, Diagnostic> {
    let positions: Vec<usize> = axes.iter().map(|&axis| resolve(op, axis, rank)).try_collect()?;
    match positions.iter().duplicates().next() {
        Some(axis) => Err(Diagnostic::shape(format!("{op}: axis {axis} is listed twice"))),
        None => Ok(positions),
    }
}
