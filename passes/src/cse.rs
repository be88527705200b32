//! Common subexpression elimination. Equal ops on equal operands are one value, unless they have an
//! effect.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use tfc_ir::{Diagnostic, Function, Op, Value};

use crate::rewrite::{keep, rewrite};

/// Replaces each instruction that repeats an earlier one by that one's results.
#[allow(clippy::mutable_key_type, reason = "a literal hashes elements that nothing can write")]
pub(crate) fn cse(function: &Function) -> Result<Function, Diagnostic> {
    let mut computed = HashMap::<(Op, Vec<Value>), Vec<Value>>::new();
    rewrite(function, |out, inst, args| {
        if inst.op.has_effect() {
            return keep(out, inst, args);
        }
        match computed.entry((inst.op.clone(), args.to_vec())) {
            Entry::Occupied(earlier) => Ok(earlier.get().clone()),
            Entry::Vacant(first) => Ok(first.insert(keep(out, inst, args)?).clone()),
        }
    })
}
