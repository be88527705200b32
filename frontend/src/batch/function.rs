//! Applies a function to a whole batch of arguments.
//!
//! A value is *batched* if it has a first axis more, with an entry for each element of the batch.
//! Any other value is the same for all elements, and is computed once.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_ir::{Builder, Diagnostic, Dim, Function, Op, Region, Span, TensorType, Value};

use crate::compose::{self, append};

/// A batch with this many elements.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub size: Dim,
    /// How many lowerings of extension ops lie around the code at hand.
    pub lowerings: usize,
}

/// What stands for a value of the function that is batched.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub value: Value,
    pub is_batched: bool,
}

impl Item {
    pub fn batched(value: Value) -> Self {
        Self { value, is_batched: true }
    }

    pub fn shared(value: Value) -> Self {
        Self { value, is_batched: false }
    }

    pub fn all_batched(values: Vec<Value>) -> Vec<Self> {
        values.into_iter().map(Self::batched).collect()
    }

    /// The type that one element of the batch sees.
    pub fn element_type(self, b: &Builder) -> TensorType {
        let TensorType { dtype, shape } = b.ty(self.value);
        TensorType { dtype: *dtype, shape: shape[usize::from(self.is_batched)..].to_vec() }
    }
}

pub(super) fn values(items: &[Item]) -> Vec<Value> {
    items.iter().map(|item| item.value).collect()
}

pub(super) fn flags(items: &[Item]) -> Vec<bool> {
    items.iter().map(|item| item.is_batched).collect()
}

pub(super) fn items(values: Vec<Value>, flags: &[bool]) -> Vec<Item> {
    values.into_iter().zip(flags).map(|(value, &is_batched)| Item { value, is_batched }).collect()
}

/// A batched region whose results are yet to be settled.
pub(super) struct Draft {
    pub builder: Builder,
    pub params: Vec<Item>,
    pub results: Vec<Item>,
}

impl Draft {
    /// The region, whose results are batched where that is `wanted`.
    pub fn finish(mut self, batch: Batch, wanted: &[bool]) -> Result<Region, Diagnostic> {
        let results = batch.widened_where(&mut self.builder, &self.results, wanted)?;
        self.builder.finish(results).map(Region::new)
    }
}

impl Batch {
    /// Adds the guards and instructions of `region`, applied to each element of `args`. Every value
    /// keeps its exact type behind the batch axis.
    pub fn inline(
        self,
        b: &mut Builder,
        region: &Function,
        args: &[Item],
    ) -> Result<Vec<Item>, Diagnostic> {
        let call_site = b.span();
        region.guards().iter().try_for_each(|guard| b.guard(guard.clone()))?;
        let define = |b: &mut Builder, old: Value, new: Item| {
            let value = b.conform(new.value, self.ty(region.ty(old), new.is_batched))?;
            if let Some(name) = region.value_name(old) {
                b.suggest_name(value, name);
            }
            Ok::<_, Diagnostic>((old, Item { value, ..new }))
        };
        let mut known = HashMap::new();
        for (param, &arg) in region.params().iter().zip(args) {
            known.extend([define(b, param.value, arg)?]);
        }
        for (_, inst) in region.insts() {
            b.set_span(inst.span.or(call_site));
            let args = inst.args.iter().map(|arg| known[arg]).collect_vec();
            let results = match args.iter().any(|arg| arg.is_batched) {
                true => self.rule(b, &inst.op, &args).map_err(|error| error.at(inst.span))?,
                false => {
                    let results = append(b, inst.op.clone(), &values(&args))?;
                    results.into_iter().map(Item::shared).collect()
                }
            };
            for (&old, new) in inst.results.iter().zip(results) {
                known.extend([define(b, old, new)?]);
            }
        }
        b.set_span(call_site);
        Ok(region.results().iter().map(|result| known[result]).collect())
    }

    /// `region` with these parameters `batched`.
    pub fn draft(
        self,
        region: &Region,
        batched: &[bool],
        span: Option<Span>,
    ) -> Result<Draft, Diagnostic> {
        let (mut builder, mut params) = (Builder::region(), Vec::new());
        builder.set_span(span);
        for (param, &is_batched) in region.params().iter().zip(batched) {
            let name = region.value_name(param.value).unwrap_or_default();
            let value = builder.param(name, self.ty(region.ty(param.value), is_batched))?;
            params.push(Item { value, is_batched });
        }
        let results = self.inline(&mut builder, region, &params)?;
        Ok(Draft { builder, params, results })
    }

    /// Applies `op` to one element after another, in a scan. That is right for any op.
    pub fn one_by_one(
        self,
        b: &mut Builder,
        op: &Op,
        args: &[Item],
    ) -> Result<Vec<Item>, Diagnostic> {
        let mut body = Builder::region();
        body.set_span(b.span());
        let order = (0..args.len()).sorted_by_key(|&at| !args[at].is_batched).collect_vec();
        let mut params = values(args);
        for &at in &order {
            params[at] = body.param(&format!("x{at}"), args[at].element_type(b))?;
        }
        let results = append(&mut body, op.clone(), &params)?;
        let body = Region::new(body.finish(results)?);
        let sequences = args.iter().filter(|arg| arg.is_batched).count();
        let scan = Op::Scan { body, length: self.size, carries: 0, sequences, reverse: false };
        append(b, scan, &order.iter().map(|&at| args[at].value).collect_vec())
            .map(Item::all_batched)
    }

    /// `item` with a batch axis.
    pub fn widened(self, b: &mut Builder, item: Item) -> Result<Value, Diagnostic> {
        if item.is_batched {
            return Ok(item.value);
        }
        let shape = self.shape(&b.ty(item.value).shape);
        compose::broadcast(b, item.value, &shape, (1..shape.len()).collect())
    }

    /// `items`, each with a batch axis if that is `wanted`.
    pub fn widened_where(
        self,
        b: &mut Builder,
        items: &[Item],
        wanted: &[bool],
    ) -> Result<Vec<Value>, Diagnostic> {
        let fit = |(&item, &wanted)| if wanted { self.widened(b, item) } else { Ok(item.value) };
        items.iter().zip(wanted).map(fit).collect()
    }

    /// `shape` behind the batch axis.
    pub fn shape(self, shape: &[Dim]) -> Vec<Dim> {
        [&[self.size], shape].concat()
    }

    pub fn ty(self, element: &TensorType, is_batched: bool) -> TensorType {
        let shape = if is_batched { self.shape(&element.shape) } else { element.shape.clone() };
        TensorType { dtype: element.dtype, shape }
    }
}
