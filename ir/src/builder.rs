//! Builds functions, checking each instruction against its op's type rule as it is added.

use std::collections::HashSet;

use tfc_runtime::ErrorKind;

use crate::dim::OVERFLOWS;
use crate::function::ValueData;
use crate::op::Operand;
use crate::region::{MAX_REGION_DEPTH, too_deep};
use crate::{
    Definition, Diagnostic, Dim, Function, Guard, Inst, InstData, Op, Param, Relation, Span,
    Symbol, TensorType, Value,
};

/// A function under construction. Parameters may be added at any time, but a symbol can be used in
/// an op or a guard only after the parameter that binds it.
#[derive(Debug, Default)]
pub struct Builder {
    function: Function,
    span: Option<Span>,
    param_names: HashSet<String>,
    symbols: HashSet<Symbol>,
    relations: HashSet<Relation>,
}

impl Builder {
    /// An empty function with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { function: Function { name: name.into(), ..Function::default() }, ..Self::default() }
    }

    /// An empty function for a [`Region`](crate::Region). It may use any symbol; whether that is
    /// known is checked when its op is added to a function.
    pub fn region() -> Self {
        Self { function: Function { is_region: true, ..Function::default() }, ..Self::default() }
    }

    /// An empty function with the name of `function`, and for a region if that is.
    pub fn like(function: &Function) -> Self {
        if function.is_region() { Self::region() } else { Self::new(function.name()) }
    }

    /// The function so far, which has no results yet.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// The type of `value`.
    pub fn ty(&self, value: Value) -> &TensorType {
        self.function.ty(value)
    }

    /// The source position of what is added now.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    /// Sets the source position of all that is added from now on.
    pub fn set_span(&mut self, span: Option<Span>) {
        self.span = span;
    }

    /// Names `value` for messages and the text form, unless it has a name already.
    pub fn suggest_name(&mut self, value: Value, name: &str) {
        self.function.values[value].name.get_or_insert_with(|| name.to_owned());
    }

    /// Adds a row-major parameter.
    pub fn param(&mut self, name: &str, ty: TensorType) -> Result<Value, Diagnostic> {
        self.strided_param(name, ty, None)
    }

    /// Adds a parameter with the given [`Param::strides`].
    pub fn strided_param(
        &mut self,
        name: &str,
        ty: TensorType,
        strides: Option<Vec<isize>>,
    ) -> Result<Value, Diagnostic> {
        let refuse = |why: &str| Err(Diagnostic::shape(format!("parameter {name}: {why}")));
        let checked = if self.param_names.contains(name) {
            refuse("another parameter has this name")
        } else if ty.shape.iter().any(|extent| extent.as_constant().is_some_and(|n| n < 0)) {
            refuse(&format!("{ty} has a negative extent"))
        } else if strides.as_ref().is_some_and(|strides| strides.len() != ty.rank()) {
            refuse(&format!("{ty} needs one stride for each axis"))
        } else if strides.is_some() && ty.static_shape().is_none() {
            refuse(&format!("strides need a static shape, but it is {ty}"))
        } else {
            check_size(&format!("parameter {name}"), &ty)
        };
        checked.map_err(|diagnostic| diagnostic.at(self.span))?;

        self.param_names.insert(name.to_owned());
        self.symbols.extend(ty.shape.iter().filter_map(|extent| extent.as_symbol()));
        let definition = Definition::Param(self.function.params.len());
        let value =
            self.function.values.push(ValueData { ty, definition, name: Some(name.into()) });
        self.function.params.push(Param { value, strides });
        Ok(value)
    }

    /// Requires `guard`. It is dropped if it is plainly true or already there, and is an error if
    /// it is plainly false.
    pub fn guard(&mut self, guard: Guard) -> Result<(), Diagnostic> {
        let guard = Guard { span: guard.span.or(self.span), ..guard };
        let Relation { lhs, rhs, .. } = guard.relation;
        self.check_dims(&[lhs, rhs]).map_err(|diagnostic| diagnostic.at(guard.span))?;
        match guard.relation.decide() {
            Some(true) => {}
            Some(false) => return Err(Diagnostic::shape(guard.explain(lhs, rhs)).at(guard.span)),
            None => {
                if self.relations.insert(guard.relation.canonical()) {
                    self.function.guards.push(guard);
                }
            }
        }
        Ok(())
    }

    /// Adds an instruction and the guards that it needs.
    pub fn append(&mut self, op: Op, args: &[Value]) -> Result<Inst, Diagnostic> {
        let span = self.span;
        let at_span = |diagnostic: Diagnostic| diagnostic.at(span);
        self.check_dims(&op.dims()).map_err(at_span)?;
        if op.regions().any(|region| region.depth() > MAX_REGION_DEPTH) {
            return Err(at_span(too_deep()));
        }
        let mut guards = Vec::new();
        let types = op.infer(&operands(&self.function, args), &mut guards).map_err(at_span)?;
        for ty in &types {
            check_size(&format!("the result of {}", op.name()), ty).map_err(at_span)?;
        }
        guards.into_iter().try_for_each(|guard| self.guard(guard))?;

        let sizes = op.regions().map(|region| region.size).chain([1]);
        self.function.size = sizes.fold(self.function.size, usize::saturating_add);
        let definition = Definition::Result(self.function.insts.next_key());
        let define = |ty| self.function.values.push(ValueData { ty, definition, name: None });
        let results = types.into_iter().map(define).collect();
        Ok(self.function.insts.push(InstData { op, args: args.into(), results, span }))
    }

    /// Adds an instruction with one result, and returns that.
    pub fn push(&mut self, op: Op, args: &[Value]) -> Result<Value, Diagnostic> {
        let inst = self.append(op, args)?;
        Ok(self.function[inst].result())
    }

    /// Ends the function with these outputs.
    pub fn finish(self, results: Vec<Value>) -> Result<Function, Diagnostic> {
        for param in &self.function.params {
            self.check_dims(&self.ty(param.value).shape).map_err(|error| error.at(self.span))?;
        }
        Ok(Function { results, ..self.function })
    }

    fn check_dims(&self, dims: &[Dim]) -> Result<(), Diagnostic> {
        if dims.iter().any(|dim| dim.overflowed()) {
            return Err(Diagnostic::shape(format!("a size {OVERFLOWS}")));
        }
        if self.function.is_region {
            return Ok(());
        }
        match dims.iter().flat_map(|dim| dim.symbols()).find(|s| !self.symbols.contains(s)) {
            Some(symbol) => Err(Diagnostic::shape(format!(
                "size {symbol} is unknown: no axis of a parameter has that extent"
            ))),
            None => Ok(()),
        }
    }
}

/// The values `args` of `function`, as a type rule sees them.
pub(crate) fn operands<'a>(function: &'a Function, args: &[Value]) -> Vec<Operand<'a>> {
    let operand = |(position, &value): (usize, &Value)| Operand {
        name: function
            .value_name(value)
            .map_or_else(|| format!("operand {position}").into(), Into::into),
        ty: function.ty(value),
    };
    args.iter().enumerate().map(operand).collect()
}

/// Checks that the size of `ty`, and every stride of a dense layout of it, fits in 64 bits.
fn check_size(what: &str, ty: &TensorType) -> Result<(), Diagnostic> {
    let spanned: Dim = ty.shape.iter().copied().filter(|&extent| extent != Dim::ZERO).product();
    match (spanned * ty.dtype.size()).overflowed() {
        false => Ok(()),
        true => Err(Diagnostic::new(
            ErrorKind::OutOfMemory,
            format!("{what}, {ty}, is too big: its size or a stride, in bytes, {OVERFLOWS}"),
        )),
    }
}
