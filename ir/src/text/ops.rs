//! Reads what follows the `=` of an instruction: an op's name, its operands and its attributes.

use itertools::{Itertools, izip};
use tfc_runtime::{DType, ErrorKind};

use super::cursor::{Cursor, ROUND, SQUARE};
use super::parse::Parser;
use super::print::ORDERS;
use super::{dims, literal};
use crate::einsum::Notation;
use crate::{
    BinaryOp, Combiner, CompareOp, Cut, Derivative, Diagnostic, Extension, Indexing, Literal, Op,
    Order, Padding, Permutation, Semiring, UnaryOp, Value,
};

impl Parser<'_> {
    pub(super) fn op(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let name = cursor.word();
        // A few ops have an attribute before their operands.
        match name {
            "constant" => return Ok((Op::Constant(Literal(literal::tensor(cursor)?)), Vec::new())),
            "size" => return Ok((Op::Size(dims::dim(cursor)?), Vec::new())),
            "iota" => return Ok((iota(cursor)?, Vec::new())),
            "reduce" => {
                let (combiner, args) = (combiner(cursor)?, self.operands(cursor)?);
                return Ok((Op::Reduce { combiner, axes: attribute(cursor, "axes", axes)? }, args));
            }
            "cumulative" => {
                let (combiner, args) = (combiner(cursor)?, self.operands(cursor)?);
                return Ok((
                    Op::Cumulative { combiner, axis: attribute(cursor, "axis", axis)? },
                    args,
                ));
            }
            "einsum" => return self.einsum(cursor),
            "extension" => return self.extension(cursor),
            "" => return Err(start.expected("an op")),
            _ => {}
        }
        let is_bare = matches!(name, "block" | "while" | "scan") && cursor.peek() != Some('%');
        let args = if is_bare { Vec::new() } else { self.operands(cursor)? };
        let op = self.attributes(name, cursor)?;
        Ok((op.ok_or_else(|| start.error(format!("unknown op `{name}`")))?, args))
    }

    /// The op called `name`, if there is one, from what follows its operands.
    fn attributes(&self, name: &str, cursor: &mut Cursor) -> Result<Option<Op>, Diagnostic> {
        let region = |cursor: &mut Cursor| self.region(cursor);
        Ok(Some(match name {
            "select" => Op::Select,
            "convert" => Op::Convert(attribute(cursor, "to", dims::dtype)?),
            "bitcast" => Op::Bitcast(attribute(cursor, "to", dims::dtype)?),
            "reshape" => Op::Reshape(attribute(cursor, "to", dims::shape)?),
            "transpose" => Op::Transpose(attribute(cursor, "axes", permutation)?),
            "broadcast" => Op::Broadcast {
                shape: attribute(cursor, "to", dims::shape)?,
                axes: attribute(cursor, "axes", axes)?,
            },
            "slice" => slice(cursor)?,
            "concat" => Op::Concat { axis: attribute(cursor, "axis", axis)? },
            "pad" => pad(cursor)?,
            "gather" => Op::Gather {
                shape: attribute(cursor, "to", dims::shape)?,
                axes: attribute(cursor, "axes", indexings)?,
            },
            "scatter" => Op::Scatter {
                axes: attribute(cursor, "axes", indexings)?,
                combine: attribute(cursor, "combine", region)?,
            },
            "fold" => Op::Fold {
                axes: attribute(cursor, "axes", axes)?,
                combine: attribute(cursor, "combine", region)?,
            },
            "check" => Op::Check { message: attribute(cursor, "else", |cursor| cursor.string())? },
            "block" => Op::Block {
                body: attribute(cursor, "body", region)?,
                derivative: attribute(cursor, "derivative", |cursor| self.derivative(cursor))?,
            },
            "if" => Op::If {
                branches: [attribute(cursor, "then", region)?, attribute(cursor, "else", region)?],
            },
            "while" => Op::While {
                condition: attribute(cursor, "condition", region)?,
                body: attribute(cursor, "body", region)?,
            },
            "scan" => Op::Scan {
                length: attribute(cursor, "length", dims::dim)?,
                carries: attribute(cursor, "carries", count)?,
                sequences: attribute(cursor, "sequences", count)?,
                reverse: cursor.eat("reverse"),
                body: attribute(cursor, "body", region)?,
            },
            _ => return Ok(elementwise(name)),
        }))
    }

    fn einsum(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let at_string = |diagnostic: Diagnostic| diagnostic.at(start.span());
        let notation = Notation::parse(&cursor.string()?).map_err(at_string)?;
        let args = self.operands(cursor)?;
        let ranks = args.iter().map(|&arg| self.builder.ty(arg).rank()).collect_vec();
        let (spec, grouped) = notation.resolve(&ranks).map_err(at_string)?;
        let semiring =
            cursor.eat("semiring").then(|| self.semiring(cursor, args[0])).transpose()?;
        let keyword = cursor.mark();
        let order = match (cursor.eat("order"), grouped) {
            (false, grouped) => grouped,
            (true, Order::Auto) => order(cursor)?,
            (true, _) => return Err(keyword.error("the parentheses already fix the order")),
        };
        Ok((Op::Einsum { spec, order, semiring: semiring.unwrap_or_default() }, args))
    }

    /// `"family" operands`, and then any payload as a string or as a list of bytes.
    fn extension(&self, cursor: &mut Cursor) -> Result<(Op, Vec<Value>), Diagnostic> {
        let start = cursor.mark();
        let family = cursor.string()?;
        let args = if cursor.peek() == Some('%') { self.operands(cursor)? } else { Vec::new() };
        let payload = match cursor.eat("payload").then(|| cursor.peek()) {
            None => Vec::new(),
            Some(Some('[')) => cursor.list(SQUARE, |cursor| cursor.integer("a byte"))?,
            Some(_) => cursor.string()?.into_bytes(),
        };
        let op = Extension::decode(&family, &payload).map_err(|error| error.at(start.span()))?;
        Ok((Op::Extension(op), args))
    }

    fn derivative(&self, cursor: &mut Cursor) -> Result<Derivative, Diagnostic> {
        let start = cursor.mark();
        match cursor.word() {
            "zero" => Ok(Derivative::Zero),
            "recomputed" => Ok(Derivative::Recomputed),
            "forward" => self.region(cursor).map(Derivative::Forward),
            "reverse" => self.region(cursor).map(Derivative::Reverse),
            _ => Err(start.expected("`zero`, `recomputed`, `forward` or `reverse`")),
        }
    }

    fn semiring(&self, cursor: &mut Cursor, operand: Value) -> Result<Semiring, Diagnostic> {
        let start = cursor.mark();
        match (cursor.numeral(), self.builder.ty(operand).dtype) {
            ("", _) => Err(start.expected("a semiring")),
            (Semiring::OR_AND, dtype) if dtype != DType::Bool => {
                let message = format!("the or-and semiring needs bool operands, not {dtype}");
                Err(Diagnostic::new(ErrorKind::Type, message).at(start.span()))
            }
            (name, _) => name.parse().map_err(|error| start.error(format!("{error}"))),
        }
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

fn slice(cursor: &mut Cursor) -> Result<Op, Diagnostic> {
    let start = cursor.mark();
    let starts = attribute(cursor, "start", dims::shape)?;
    let steps = match cursor.eat("step") {
        true => cursor.list(SQUARE, |cursor| cursor.integer("a step"))?,
        false => vec![1; starts.len()],
    };
    let extents = attribute(cursor, "extent", dims::shape)?;
    check_lengths([starts.len(), steps.len(), extents.len()], &start)?;
    let cuts =
        izip!(starts, steps, extents).map(|(start, step, extent)| Cut { start, step, extent });
    Ok(Op::Slice(cuts.collect()))
}

fn pad(cursor: &mut Cursor) -> Result<Op, Diagnostic> {
    let start = cursor.mark();
    let lows = attribute(cursor, "low", dims::shape)?;
    let highs = attribute(cursor, "high", dims::shape)?;
    let gaps =
        if cursor.eat("interior") { cursor.list(SQUARE, count)? } else { vec![0; lows.len()] };
    check_lengths([lows.len(), highs.len(), gaps.len()], &start)?;
    let paddings =
        izip!(lows, highs, gaps).map(|(low, high, interior)| Padding { low, high, interior });
    Ok(Op::Pad(paddings.collect()))
}

fn check_lengths(lengths: [usize; 3], at: &Cursor) -> Result<(), Diagnostic> {
    match lengths.iter().all_equal() {
        true => Ok(()),
        false => Err(at.error("these lists differ in length; each needs one entry for each axis")),
    }
}

/// `[index, along 1, index + along 0, 0]`
fn indexings(cursor: &mut Cursor) -> Result<Vec<Indexing>, Diagnostic> {
    cursor.list(SQUARE, |cursor| {
        let start = cursor.mark();
        let (indexed, along) = match cursor.word() {
            "0" => (false, None),
            "index" if cursor.eat("+") => (true, Some(attribute(cursor, "along", axis)?)),
            "index" => (true, None),
            "along" => (false, Some(axis(cursor)?)),
            _ => return Err(start.expected("`index`, `along` or `0`")),
        };
        Ok(Indexing { indexed, along })
    })
}

fn combiner(cursor: &mut Cursor) -> Result<Combiner, Diagnostic> {
    let start = cursor.mark();
    Combiner::from_name(cursor.numeral()).ok_or_else(|| {
        let names = Combiner::ALL.iter().map(|combiner| combiner.name()).format(", ");
        start.expected(format_args!("a combiner ({names})"))
    })
}

fn count(cursor: &mut Cursor) -> Result<usize, Diagnostic> {
    cursor.integer("a count")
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
