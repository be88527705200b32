//! Finds the values that are cheaper to compute in each of their users than to store.
//!
//! Such a value is a few quick ops away from values that are stored in any case, and those are
//! hardly larger than it is. Every op rounds by itself, so each user gets the same bits.

use cranelift_entity::{EntitySet, SecondaryMap};
use itertools::Itertools;
use tfc_ir::{BinaryOp, Diagnostic, Function, InstData, Op, Value, accumulator};

use super::fuse::{Class, classify};

/// The most instructions, for each element, that may be added to save storing it.
const MAX_ADDED_INSTRUCTIONS: usize = 16;

/// The most bytes that a user may read instead of one byte of the value.
const MAX_GROWTH: f64 = 1.5;

/// How to get a value from what is in memory anyway.
#[derive(Clone, Default)]
pub(super) struct Recipe {
    instructions: usize,
    /// The values that it reads, and how many bytes of each.
    sources: Vec<(Value, f64)>,
}

impl Recipe {
    /// Whether `users` kernels should each follow the recipe for a value of `bytes`.
    pub fn repays(&self, users: usize, bytes: f64) -> bool {
        let read: f64 = self.sources.iter().map(|(_, bytes)| bytes).sum();
        self.instructions * (users - 1) <= MAX_ADDED_INSTRUCTIONS && read <= MAX_GROWTH * bytes
    }

    pub fn reads_any(&self, values: &EntitySet<Value>) -> bool {
        self.sources.iter().any(|&(source, _)| values.contains(source))
    }
}

/// The recipe for each value that has a short one.
pub(super) fn recipes(
    function: &Function,
) -> Result<SecondaryMap<Value, Option<Recipe>>, Diagnostic> {
    let mut users = SecondaryMap::<Value, usize>::new();
    for (_, inst) in function.insts() {
        inst.args.iter().unique().for_each(|&operand| users[operand] += 1);
    }
    let bytes = |value: Value| function.ty(value).bytes().estimate();
    let read = |value| Recipe { instructions: 0, sources: vec![(value, bytes(value))] };

    let mut recipes = SecondaryMap::<Value, Option<Recipe>>::new();
    let mut stored = EntitySet::<Value>::new();
    stored.extend(function.params().iter().map(|param| param.value));
    stored.extend(function.results().iter().copied());
    for (_, inst) in function.insts() {
        let class = classify(function, inst)?;
        let of_operand = |&operand: &Value| match &recipes[operand] {
            Some(recipe) if !stored.contains(operand) => Some(recipe.clone()),
            // Work with one user would have fused into it, and would now have to be stored.
            _ => (stored.contains(operand) || users[operand] > 1).then(|| read(operand)),
        };
        let recipe = match (class, &inst.args[..]) {
            (Class::Free, []) => Some(Recipe::default()),
            (Class::Free, &[operand]) if bytes(inst.result()) > bytes(operand) => {
                of_operand(&operand).filter(|r| r.instructions == 0).or_else(|| Some(read(operand)))
            }
            (Class::Free, [operand]) => of_operand(operand).map(|mut recipe| {
                let kept = bytes(inst.result()) / bytes(*operand).max(1.0);
                recipe.sources.iter_mut().for_each(|(_, bytes)| *bytes *= kept);
                recipe
            }),
            (Class::Pointwise, operands) => instructions(function, inst)
                .zip(operands.iter().unique().map(of_operand).collect())
                .and_then(|(own, parts)| joined(own, parts)),
            (Class::Free | Class::Reduction, _) => None,
            (Class::Anchor | Class::Memory | Class::Control, _) => {
                stored.extend(inst.results.iter().copied());
                continue;
            }
        };
        recipes[inst.result()] = recipe;
    }
    Ok(recipes)
}

/// The recipe that takes `own` instructions after all of `parts`, if that is short.
fn joined(own: usize, parts: Vec<Recipe>) -> Option<Recipe> {
    let instructions = own + parts.iter().map(|part| part.instructions).sum::<usize>();
    let sources = parts.into_iter().flat_map(|part| part.sources).unique_by(|&(value, _)| value);
    (instructions <= MAX_ADDED_INSTRUCTIONS)
        .then(|| Recipe { instructions, sources: sources.collect() })
}

/// The cost of a pointwise op in simple instructions, if it is a quick one.
fn instructions(function: &Function, inst: &InstData) -> Option<usize> {
    let dtype = function.ty(inst.result()).dtype;
    let each = match inst.op {
        // A 16-bit float is rounded in software.
        _ if accumulator(dtype) != dtype => return None,
        Op::Unary(op) if op.is_quick() && !function.ty(inst.args[0]).dtype.is_complex() => 1,
        Op::Binary(BinaryOp::Div) if dtype.is_float() => 8,
        Op::Binary(op) if op.is_quick() => 1,
        Op::Compare(_) | Op::Select | Op::Convert(_) | Op::Bitcast(_) => 1,
        Op::Einsum { semiring, .. } if semiring.product().is_quick() => 1,
        _ => return None,
    };
    Some(if dtype.is_complex() { 4 * each } else { each })
}
