//! A plan as its callers see it: the signature, and how a call's extents bind the symbols.

use tfc_ir::kernel::Plan;
use tfc_ir::{Dim, Guard, Relation, Symbol, TensorType};
use tfc_runtime::{Extent, Port, Signature};

pub struct Interface {
    pub signature: Signature,
    /// A symbol for each dynamic axis of the inputs, in order.
    pub symbols: Vec<Symbol>,
    /// The plan's guards, after those that tie each dynamic axis to its declared extent.
    pub guards: Vec<Guard>,
}

impl Interface {
    pub fn of(plan: &Plan) -> Self {
        let (mut symbols, mut guards) = (Vec::new(), Vec::new());
        let mut binders = Vec::new();
        for input in &plan.inputs {
            let dynamic =
                input.ty.shape.iter().enumerate().filter(|(_, dim)| dim.as_usize().is_none());
            for (axis, &declared) in dynamic {
                let place = format!("axis {axis} of {}", input.name);
                let symbol = declared.as_symbol();
                let binder = symbols.iter().position(|&bound| Some(bound) == symbol);
                symbols.push(symbol.filter(|_| binder.is_none()).unwrap_or_else(|| {
                    // No size in a program has a name with a space.
                    let own = Symbol::new(&format!("size {}", symbols.len()));
                    let message = match binder {
                        Some(binder) => format!(
                            "size {declared}: {} is {{rhs}}, {place} is {{lhs}}",
                            binders[binder]
                        ),
                        None => {
                            format!("{place} is {{lhs}}, but must be {declared}, which is {{rhs}}")
                        }
                    };
                    guards.push(Guard::new(Relation::equal(own.into(), declared), message));
                    own
                }));
                binders.push(place);
            }
        }
        guards.extend(plan.body.guards.iter().cloned());

        let inputs = plan
            .inputs
            .iter()
            .map(|input| port(input.name.clone(), &input.ty, input.strides.clone()));
        let outputs = plan
            .outputs
            .iter()
            .enumerate()
            .map(|(position, ty)| port(position.to_string(), ty, None));
        Self { signature: Signature::new(inputs.collect(), outputs.collect()), symbols, guards }
    }
}

/// What a message about memory calls the arena of `plan`.
pub fn describe_arena(plan: &Plan) -> String {
    let largest = plan.largest.as_ref().map(|(ty, span)| {
        let place = span.map(|span| format!(" from {span}"));
        format!(", of which the largest is {ty}{}", place.unwrap_or_default())
    });
    format!("the intermediate results{}", largest.unwrap_or_default())
}

fn port(name: String, ty: &TensorType, strides: Option<Vec<isize>>) -> Port {
    let extent =
        |dim: &Dim| dim.as_usize().map_or_else(|| Extent::Dynamic(dim.to_string()), Extent::Fixed);
    Port::new(name, ty.dtype, ty.shape.iter().map(extent).collect(), strides)
}
