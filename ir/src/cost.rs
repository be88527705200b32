//! The cost model: predicted cycles on one core. Costs are `f64` because they outgrow 64 bits.

use tfc_runtime::DType;

use crate::{Target, accumulator};

/// The fixed cost of starting a kernel.
const LAUNCH_CYCLES: f64 = 100.0;

/// The rate at which a core streams data that does not fit its caches.
const BYTES_PER_CYCLE: f64 = 4.0;

/// Vector multiply-adds that a core starts in one cycle.
const MULTIPLY_ADD_PORTS: f64 = 2.0;

/// The size of one step of a contraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Work {
    /// The product of the extents of all its labels.
    pub multiply_adds: f64,
    /// The elements of its operands and its result.
    pub elements: f64,
}

impl Work {
    /// The predicted time of the step, whatever layouts and schedule it will get.
    pub fn cycles(self, dtype: DType, target: &Target) -> f64 {
        let lanes = target.isa.lanes(accumulator(dtype)) as f64;
        let arithmetic = self.multiply_adds / lanes * vector_cycles(dtype);
        LAUNCH_CYCLES + arithmetic + self.elements * dtype.size() as f64 / BYTES_PER_CYCLE
    }
}

/// The cycles for a multiply-add on one full vector.
fn vector_cycles(dtype: DType) -> f64 {
    let instructions = if dtype.is_complex() { 2.0 } else { 1.0 };
    instructions / MULTIPLY_ADD_PORTS
}
