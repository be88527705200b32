//! What the transformations share in writing IR: zeros, scans, and copies of instructions.

use cranelift_entity::SecondaryMap;
use tfc_ir::{BinaryOp, Builder, Diagnostic, Dim, Function, InstData, Op, TensorType, Value};
use tfc_runtime::Scalar;

use crate::compose::{self, append, region, types};

/// Adds an [`Op::Scan`], and gives its results.
pub(super) fn scan(
    out: &mut Builder,
    (length, reverse): (Dim, bool),
    [carried, sequences, fixed]: [&[Value]; 3],
    body: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>, Diagnostic>,
) -> Result<Vec<Value>, Diagnostic> {
    let args = [carried, sequences, fixed].concat();
    let (mut params, carries, sequences) = (types(out, &args), carried.len(), sequences.len());
    params[carries..][..sequences].iter_mut().for_each(|ty| _ = ty.shape.remove(0));
    let body = region(out.span(), &params, body)?;
    append(out, Op::Scan { body, length, carries, sequences, reverse }, &args)
}

pub(super) fn zeros(out: &mut Builder, ty: &TensorType) -> Result<Value, Diagnostic> {
    compose::splat(out, Scalar::Int(0), ty.dtype, &ty.shape)
}

pub(super) fn or_zeros(
    out: &mut Builder,
    value: Option<Value>,
    ty: &TensorType,
) -> Result<Value, Diagnostic> {
    value.map_or_else(|| zeros(out, ty), Ok)
}

/// The sum of two terms, either of which may be zero.
pub(super) fn add(
    out: &mut Builder,
    a: Option<Value>,
    b: Option<Value>,
) -> Result<Option<Value>, Diagnostic> {
    match (a, b) {
        (Some(a), Some(b)) => out.push(Op::Binary(BinaryOp::Add), &[a, b]).map(Some),
        _ => Ok(a.or(b)),
    }
}

/// The values that are there.
pub(super) fn present(values: &[Option<Value>]) -> Vec<Value> {
    values.iter().flatten().copied().collect()
}

/// Undoes [`present`]: the next of `values` wherever `pattern` has one.
pub(super) fn refill(
    pattern: &[Option<Value>],
    values: &mut impl Iterator<Item = Value>,
) -> Vec<Option<Value>> {
    pattern.iter().map(|slot| slot.and_then(|_| values.next())).collect()
}

/// What stands for values of `source` in a function that is being built. Each has its exact old
/// type, so that no op sees a 1, which stretches, where it used to see another size.
pub(super) struct Copies<'a> {
    source: &'a Function,
    values: SecondaryMap<Value, Option<Value>>,
}

impl<'a> Copies<'a> {
    pub fn new(source: &'a Function) -> Self {
        Self { source, values: SecondaryMap::new() }
    }

    /// Adds the guards of `source` to `out`, and lets `args` stand for its parameters.
    pub fn enter(
        out: &mut Builder,
        source: &'a Function,
        args: impl IntoIterator<Item = Option<Value>>,
    ) -> Result<Self, Diagnostic> {
        source.guards().iter().try_for_each(|guard| out.guard(guard.clone()))?;
        let mut copies = Self::new(source);
        for (param, arg) in source.params().iter().zip(args) {
            copies.set(out, param.value, arg)?;
        }
        Ok(copies)
    }

    pub fn get(&self, old: Value) -> Option<Value> {
        self.values[old]
    }

    pub fn get_all(&self, old: &[Value]) -> Vec<Option<Value>> {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn take(&mut self, old: Value) -> Option<Value> {
        self.values[old].take()
    }

    pub fn set(
        &mut self,
        out: &mut Builder,
        old: Value,
        new: Option<Value>,
    ) -> Result<(), Diagnostic> {
        let ty = self.source.ty(old);
        self.values[old] = new.map(|new| out.conform(new, ty.clone())).transpose()?;
        Ok(())
    }

    /// Adds `inst` as it is. All of its operands must have copies.
    pub fn copy(&mut self, out: &mut Builder, inst: &InstData) -> Result<(), Diagnostic> {
        let results = append(out, inst.op.clone(), &present(&self.get_all(&inst.args)))?;
        for (&old, new) in inst.results.iter().zip(results) {
            if let Some(name) = self.source.value_name(old) {
                out.suggest_name(new, name);
            }
            self.set(out, old, Some(new))?;
        }
        Ok(())
    }
}
