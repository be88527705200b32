//! Reads a function. The [`Builder`] checks each statement as it is read, so the first error in the
//! text is the one reported.

use std::collections::HashMap;

use itertools::Itertools;
use tfc_runtime::ErrorKind;

use super::cursor::{Cursor, Name, ROUND, SQUARE};
use super::print::{ORDERS, is_number};
use super::{dims, literal};
use crate::einsum::Notation;
use crate::{
    BinaryOp, Builder, Combiner, CompareOp, Diagnostic, Function, Literal, Op, Order, Permutation,
    TensorType, UnaryOp, Value,
};

/// `func @name(parameters) -> (types) { statements }`, and nothing after it.
pub(super) fn function(mut cursor: Cursor) -> Result<Function, Diagnostic> {
    let cursor = &mut cursor;
    cursor.skip_line_breaks();
    let header = cursor.mark();
    cursor.expect("func")?;
    let builder = Builder::new(cursor.name("@", "a function name")?);
    let mut parser = Parser { builder, values: HashMap::new() };
    cursor.list(ROUND, |cursor| parser.param(cursor))?;
    cursor.skip_line_breaks();
    let stated = cursor.eat("->").then(|| result_types(cursor)).transpose()?;
    cursor.skip_line_breaks();
    let results = parser.block(cursor, stated.as_deref())?;
    cursor.expect_end()?;
    parser.builder.set_span(header.span());
    parser.builder.finish(results)
}

fn result_types(cursor: &mut Cursor) -> Result<Vec<TensorType>, Diagnostic> {
    match cursor.peek() {
        Some('(') => cursor.list(ROUND, dims::tensor_type),
        _ => Ok(vec![dims::tensor_type(cursor)?]),
    }
}

struct Parser {
    builder: Builder,
    values: HashMap<String, Value>,
}

impl Parser {
    /// `%name: type`, and optionally `strides [..]`.
    fn param(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        self.builder.set_span(cursor.mark().span());
        let name = cursor.name("%", "a parameter")?;
        cursor.expect(":")?;
        let ty = dims::tensor_type(cursor)?;
        let stride = |cursor: &mut Cursor| cursor.integer("a stride");
        let strides = cursor.eat("strides").then(|| cursor.list(SQUARE, stride)).transpose()?;
        let value = self.builder.strided_param(&name, ty, strides)?;
        self.values.insert(name, value);
        Ok(())
    }

    /// Statements in braces, one to a line. The last returns values of the `stated` types.
    fn block(
        &mut self,
        cursor: &mut Cursor,
        stated: Option<&[TensorType]>,
    ) -> Result<Vec<Value>, Diagnostic> {
        cursor.expect("{")?;
        loop {
            cursor.skip_line_breaks();
            let start = cursor.mark();
            self.builder.set_span(start.span());
            if cursor.eat("return") {
                let results = self.operands(cursor)?;
                self.check_types("the function returns", &results, stated, &start)?;
                cursor.skip_line_breaks();
                return cursor.expect("}").map(|()| results);
            } else if cursor.eat("guard") {
                self.builder.guard(dims::guard(cursor)?)?;
            } else if cursor.peek() == Some('%') {
                self.inst(cursor)?;
            } else {
                return Err(cursor.expected("an instruction, `guard` or `return`"));
            }
            if !cursor.eat("\n") {
                return Err(cursor.expected("the end of the line"));
            }
        }
    }

    /// `%name = op`, and optionally `: type`.
    fn inst(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let start = cursor.mark();
        let names = cursor.separated(|cursor| cursor.name("%", "a value"))?;
        cursor.expect("=")?;
        let (op, args) = self.op(cursor)?;
        let (annotation, op_name) = (cursor.mark(), op.name());
        let stated = cursor.eat(":").then(|| cursor.separated(dims::tensor_type)).transpose()?;

        let inst = self.builder.append(op, &args)?;
        let results = self.builder.function()[inst].results.clone();
        if names.len() != results.len() {
            let (given, named) = (results.len(), names.len());
            return Err(
                start.error(format!("{named} results are named, but {op_name} has {given}"))
            );
        }
        self.check_types(&format!("{op_name} gives"), &results, stated.as_deref(), &annotation)?;
        for (name, value) in names.into_iter().zip(results) {
            if self.values.contains_key(&name) {
                return Err(start.error(format!("{} is already defined", Name::Value(&name))));
            }
            if !is_number(&name) {
                self.builder.suggest_name(value, &name);
            }
            self.values.insert(name, value);
        }
        Ok(())
    }

    /// An op's name, its operands and its attributes.
    fn op(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let name = cursor.word();
        // A few ops have an attribute before their operands.
        match name {
            "constant" => return Ok((Op::Constant(Literal(literal::tensor(cursor)?)), Vec::new())),
            "size" => return Ok((Op::Size(dims::dim(cursor)?), Vec::new())),
            "iota" => return Ok((iota(cursor)?, Vec::new())),
            "reduce" => return self.reduce(cursor),
            "einsum" => return self.einsum(cursor),
            "" => return Err(start.expected("an op")),
            _ => {}
        }
        let args = self.operands(cursor)?;
        let op = match name {
            "select" => Op::Select,
            "convert" => Op::Convert(attribute(cursor, "to", dims::dtype)?),
            "reshape" => Op::Reshape(attribute(cursor, "to", dims::shape)?),
            "transpose" => Op::Transpose(attribute(cursor, "axes", permutation)?),
            "broadcast" => Op::Broadcast {
                shape: attribute(cursor, "to", dims::shape)?,
                axes: attribute(cursor, "axes", axes)?,
            },
            _ => elementwise(name).ok_or_else(|| start.error(format!("unknown op `{name}`")))?,
        };
        Ok((op, args))
    }

    fn reduce(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let combiner = Combiner::from_name(cursor.word()).ok_or_else(|| {
            let names = Combiner::ALL.iter().map(|combiner| combiner.name()).format(", ");
            start.expected(format_args!("a combiner ({names})"))
        })?;
        let args = self.operands(cursor)?;
        Ok((Op::Reduce { combiner, axes: attribute(cursor, "axes", axes)? }, args))
    }

    fn einsum(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let at_string = |diagnostic: Diagnostic| diagnostic.at(start.span());
        let notation = Notation::parse(&cursor.string()?).map_err(at_string)?;
        let args = self.operands(cursor)?;
        let ranks = args.iter().map(|&arg| self.builder.ty(arg).rank()).collect_vec();
        let (spec, grouped) = notation.resolve(&ranks).map_err(at_string)?;
        let keyword = cursor.mark();
        let order = match (cursor.eat("order"), grouped) {
            (false, grouped) => grouped,
            (true, Order::Auto) => order(cursor)?,
            (true, _) => return Err(keyword.error("the parentheses already fix the order")),
        };
        Ok((Op::Einsum { spec, order }, args))
    }

    /// Any number of values that are defined already.
    fn operands(&self, cursor: &mut Cursor) -> Result<Vec<Value>, Diagnostic> {
        if matches!(cursor.peek(), None | Some('\n' | '}')) {
            return Ok(Vec::new());
        }
        cursor.separated(|cursor| {
            let start = cursor.mark();
            let name = cursor.name("%", "a value")?;
            let undefined = || start.error(format!("{} is not defined", Name::Value(&name)));
            self.values.get(&name).copied().ok_or_else(undefined)
        })
    }

    fn check_types(
        &self,
        subject: &str,
        values: &[Value],
        stated: Option<&[TensorType]>,
        at: &Cursor,
    ) -> Result<(), Diagnostic> {
        let actual = values.iter().map(|&value| self.builder.ty(value));
        let Some(stated) = stated.filter(|stated| !actual.clone().eq(*stated)) else {
            return Ok(());
        };
        let (actual, stated) = (actual.format(", "), stated.iter().format(", "));
        let message = format!("{subject} ({actual}), but the text says ({stated})");
        Err(Diagnostic::new(ErrorKind::Type, message).at(at.span()))
    }
}

fn elementwise(name: &str) -> Option<Op> {
    (UnaryOp::from_name(name).map(Op::Unary))
        .or_else(|| BinaryOp::from_name(name).map(Op::Binary))
        .or_else(|| CompareOp::from_name(name).map(Op::Compare))
}

/// What `read` finds after `keyword`.
fn attribute<T>(
    cursor: &mut Cursor,
    keyword: &str,
    read: impl FnOnce(&mut Cursor) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    cursor.expect(keyword)?;
    read(cursor)
}

fn iota(cursor: &mut Cursor) -> Result<Op, Diagnostic> {
    Ok(Op::Iota { shape: dims::shape(cursor)?, axis: attribute(cursor, "axis", axis)? })
}

fn axis(cursor: &mut Cursor) -> Result<usize, Diagnostic> {
    cursor.integer("an axis")
}

fn axes(cursor: &mut Cursor) -> Result<Vec<usize>, Diagnostic> {
    cursor.list(SQUARE, axis)
}

fn permutation(cursor: &mut Cursor) -> Result<Permutation, Diagnostic> {
    let start = cursor.mark();
    let refuse = || start.error("transpose must list each axis once");
    Permutation::new(axes(cursor)?).ok_or_else(refuse)
}

/// A policy, or a path as Python prints it: `[(0, 2), (0, 1)]`.
fn order(cursor: &mut Cursor) -> Result<Order, Diagnostic> {
    if cursor.peek() == Some('[') {
        let step = |cursor: &mut Cursor| cursor.list(ROUND, |cursor| cursor.integer("a position"));
        return cursor.list(SQUARE, step).map(Order::Path);
    }
    let policy = ORDERS.iter().find(|(name, _)| cursor.eat(name));
    policy.map(|(_, order)| order.clone()).ok_or_else(|| {
        let names = ORDERS.iter().map(|(name, _)| name).format(", ");
        cursor.expected(format_args!("a path or a policy ({names})"))
    })
}
