//! Prints a function, with every type written out and a distinct name for every value.

use std::collections::{HashMap, HashSet};
use std::fmt;

use cranelift_entity::SecondaryMap;
use itertools::Itertools;

use super::cursor::{Name, Quoted};
use crate::{Function, Guard, InstData, Op, Order, Param, Value};

/// Parameters that together are longer than this are printed one to a line.
const LONGEST_INLINE: usize = 80;

/// The orders that have a name.
pub(super) const ORDERS: &[(&str, Order)] = &[
    ("auto", Order::Auto),
    ("left-to-right", Order::LeftToRight),
    ("greedy", Order::Greedy),
    ("optimal", Order::Optimal),
];

/// Whether `name` is of the kind that stands in for a result's missing name.
pub(super) fn is_number(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer { function: self, names: distinct_names(self) }.fmt(f)
    }
}

/// Parameters keep their names. A result gets a suffix if its name is taken, or a number if it has
/// none.
fn distinct_names(function: &Function) -> SecondaryMap<Value, String> {
    let mut names = SecondaryMap::new();
    for param in function.params() {
        names[param.value] = function.value_name(param.value).unwrap_or_default().to_owned();
    }
    let mut taken: HashSet<String> =
        function.params().iter().map(|p| names[p.value].clone()).collect();
    let mut attempts = HashMap::<Option<&str>, usize>::new();
    for &value in function.insts().flat_map(|(_, inst)| &inst.results) {
        let wanted = function.value_name(value).filter(|name| !is_number(name));
        let attempt = attempts.entry(wanted).or_default();
        names[value] = loop {
            let name = match (wanted, *attempt) {
                (None, number) => number.to_string(),
                (Some(name), 0) => name.to_owned(),
                (Some(name), suffix) => format!("{name}.{suffix}"),
            };
            *attempt += 1;
            if taken.insert(name.clone()) {
                break name;
            }
        };
    }
    names
}

struct Printer<'a> {
    function: &'a Function,
    names: SecondaryMap<Value, String>,
}

impl Printer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = self.function;
        let params = function.params().iter().map(|param| self.param(param)).collect_vec();
        let params = match params.join(", ") {
            inline if inline.len() <= LONGEST_INLINE => inline,
            _ => format!("\n  {},\n", params.join(",\n  ")),
        };
        let (name, results) = (Name::Function(function.name()), function.results());
        writeln!(f, "func {name}({params}) -> ({}) {{", self.types(results))?;
        function.guards().iter().try_for_each(|guard| write_guard(f, guard))?;
        function.insts().try_for_each(|(_, inst)| self.inst(f, inst))?;
        let space = if results.is_empty() { "" } else { " " };
        writeln!(f, "  return{space}{}\n}}", self.values(results))
    }

    fn param(&self, param: &Param) -> String {
        let typed = format!("{}: {}", self.values(&[param.value]), self.function.ty(param.value));
        match &param.strides {
            Some(strides) => format!("{typed} strides {}", list(strides)),
            None => typed,
        }
    }

    fn inst(&self, f: &mut fmt::Formatter<'_>, inst: &InstData) -> fmt::Result {
        write!(f, "  {} = {} ", self.values(&inst.results), inst.op.name())?;
        let args = self.values(&inst.args);
        match &inst.op {
            // A literal begins with its type.
            Op::Constant(literal) => return writeln!(f, "{literal}"),
            Op::Size(dim) => write!(f, "{dim}"),
            Op::Iota { shape, axis } => write!(f, "{} axis {axis}", list(shape)),
            Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select => f.write_str(&args),
            Op::Convert(dtype) => write!(f, "{args} to {dtype}"),
            Op::Reshape(shape) => write!(f, "{args} to {}", list(shape)),
            Op::Transpose(permutation) => write!(f, "{args} axes {}", list(permutation.axes())),
            Op::Broadcast { shape, axes } => {
                write!(f, "{args} to {} axes {}", list(shape), list(axes))
            }
            Op::Reduce { combiner, axes } => {
                write!(f, "{} {args} axes {}", combiner.name(), list(axes))
            }
            Op::Einsum { spec, order } => {
                write!(f, "{} {args}", Quoted(&spec.to_string()))?;
                write_order(f, order)
            }
        }?;
        writeln!(f, " : {}", self.types(&inst.results))
    }

    fn values(&self, values: &[Value]) -> String {
        values.iter().map(|&value| Name::Value(&self.names[value])).join(", ")
    }

    fn types(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.function.ty(value)).join(", ")
    }
}

fn write_guard(f: &mut fmt::Formatter<'_>, guard: &Guard) -> fmt::Result {
    match guard.message == Guard::stated(guard.relation).message {
        true => writeln!(f, "  guard {}", guard.relation),
        false => writeln!(f, "  guard {} else {}", guard.relation, Quoted(&guard.message)),
    }
}

fn write_order(f: &mut fmt::Formatter<'_>, order: &Order) -> fmt::Result {
    if let Order::Path(path) = order {
        let steps = path.iter().map(|step| format!("({})", step.iter().format(", ")));
        return write!(f, " order [{}]", steps.format(", "));
    }
    match ORDERS.iter().find(|(_, named)| named == order) {
        Some((name, _)) if *order != Order::Auto => write!(f, " order {name}"),
        _ => Ok(()),
    }
}

fn list(items: &[impl fmt::Display]) -> String {
    format!("[{}]", items.iter().format(", "))
}
