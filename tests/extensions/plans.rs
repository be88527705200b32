//! The cache of a kernel's plans.

use tfc::extension::{Call, Guards, Kernel, View, ViewMut, plan_stats, set_plan_capacity};
use tfc::{DType, Error, ErrorKind, ExtensionOp, Result, Spec, Tensor, Value, jit};

use crate::assert_fails;

/// Fills a vector with its length plus the payload, which is its plan.
struct Fill(u8);

impl Kernel for Fill {
    const FAMILY: &str = "test.fill.v1";

    fn payload(&self) -> Vec<u8> {
        vec![self.0]
    }

    fn from_payload(payload: &[u8]) -> Result<Self> {
        Ok(Self(payload.iter().sum()))
    }

    fn run(&self, operands: &[View], results: &mut [ViewMut], call: &Call) -> Result<()> {
        let plan = call.plan(|| match operands[0].shape()[0] {
            0 => Err(Error::new(ErrorKind::Check, "there is no plan")),
            length => Ok(length as f64 + f64::from(self.0)),
        })?;
        results[0].as_mut_slice()?.fill(*plan);
        Ok(())
    }
}

impl ExtensionOp for Fill {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(operands.to_vec())
    }
}

#[test]
fn plans_are_kept_by_payload_and_shape_up_to_a_bound() {
    let fills = [10, 20].map(|payload| jit(move |x: Value| Fill(payload).apply::<1>([x])[0]));
    let call = |which: usize, length| fills[which].call(Tensor::zeros(DType::F64, [length])?);
    let counts = || {
        let stats = plan_stats::<Fill>().unwrap();
        [stats.hits, stats.misses, stats.evictions, stats.entries as u64]
    };
    set_plan_capacity::<Fill>(2).unwrap();
    let calls = [
        (0, 1, 11.0, [0, 1, 0, 1]),
        (1, 1, 21.0, [0, 2, 0, 2]),
        (0, 1, 11.0, [1, 2, 0, 2]),
        (0, 2, 12.0, [1, 3, 1, 2]),
        (0, 1, 11.0, [2, 3, 1, 2]),
        (1, 1, 21.0, [2, 4, 2, 2]),
    ];
    for (which, length, element, expected) in calls {
        assert_eq!(call(which, length).unwrap().to_vec::<f64>().unwrap(), vec![element; length]);
        assert_eq!(counts(), expected);
    }
    assert_fails(call(0, 0), ErrorKind::Check, "there is no plan");
    set_plan_capacity::<Fill>(0).unwrap();
    assert_eq!(counts(), [2, 5, 4, 0]);
}
