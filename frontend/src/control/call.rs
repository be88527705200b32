//! Calls of finished functions, which are inlined so that the optimiser sees through them.

use tfc_ir::{Diagnostic, Function};

use super::leaves::joined_dtype;
use crate::promote::Strength;
use crate::trace::{self, Node};
use crate::{Binding, Value};

/// Records the ops of `function`, whose parameters are `arguments` and then `bindings`.
#[track_caller]
pub fn inline(
    function: &Function,
    arguments: impl IntoIterator<Item = impl Into<Value>>,
    bindings: &[Binding],
) -> Vec<Value> {
    let (arguments, bound) = (Value::list(arguments), Value::list(bindings));
    trace::record_all(function.results().len(), |trace| {
        let (given, needed) = (arguments.len(), function.params().len() - bound.len());
        if given != needed {
            let message = format!("the number of inputs is {given}, but the program has {needed}");
            return Err(Diagnostic::shape(message));
        }
        let mut args = Vec::new();
        for (&value, param) in arguments.iter().chain(&bound).zip(function.params()) {
            let (own, wanted) = (trace.dtype(value)?, function.ty(param.value).dtype);
            let fits = joined_dtype((wanted, Strength::Strong), own).is_some();
            args.push(trace.converted(value, if fits { wanted } else { own.0 })?);
        }
        Ok(trace.builder.inline(function, &args)?.into_iter().map(Node::strong).collect())
    })
}
