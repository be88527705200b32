//! The pretty forms of ops, each read into what its generic form holds.
//!
//! Ops with regions have grammars of their own. All others are a run of operands and attributes
//! followed by types, and differ only in how they abbreviate the attributes.

use tfc_ir::Diagnostic;

use super::cursor::Cursor;
use super::operation::{argument, op_name, operand, region};
use super::{Argument, Attribute, Attributes, Block, Operation, Type, Use, attribute, types};

/// Reads what follows the name of `op`.
pub(super) fn rest(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    match op.name.as_str() {
        "builtin.module" => module(cursor, op),
        "func.func" => function(cursor, op),
        "func.return" | "stablehlo.return" if cursor.peek() != Some('%') => Ok(()),
        "sdy.mesh" => mesh(cursor, op),
        "stablehlo.constant" | "chlo.constant" => constant(cursor, op),
        "stablehlo.optimization_barrier" if cursor.eat("()") => Ok(()),
        "stablehlo.reduce" => reduce(cursor, op),
        "stablehlo.while" => while_loop(cursor, op),
        _ => plain(cursor, op),
    }
}

/// The generic names of the attributes that `op` writes without a name, in order.
fn unnamed_attributes(op: &str) -> &'static [&'static str] {
    match op {
        "func.call" => &["callee"],
        "sdy.sharding_constraint" | "sdy.reshard" => &["sharding"],
        "stablehlo.compare" => &["comparison_direction", "compare_type"],
        "stablehlo.composite" => &["name"],
        "stablehlo.custom_call" => &["call_target_name"],
        _ => &[],
    }
}

/// The generic name of the attribute that `op` writes as `keyword = value`.
fn generic_name<'a>(op: &str, keyword: &'a str) -> &'a str {
    match (op.trim_start_matches("stablehlo."), keyword) {
        ("broadcast", "sizes") => "broadcast_sizes",
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => "broadcast_dimensions",
        ("concatenate" | "get_dimension_size", "dim") => "dimension",
        ("dynamic_slice", "sizes") => "slice_sizes",
        ("iota" | "dynamic_iota", "dim") => "iota_dimension",
        ("pad", "low") => "edge_padding_low",
        ("pad", "high") => "edge_padding_high",
        ("pad", "interior") => "interior_padding",
        ("reverse", "dims") => "dimensions",
        ("transpose", "dims") => "permutation",
        _ => keyword,
    }
}

/// `%a, %b, keyword = value {attributes} : types`
fn plain(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    let mut unnamed = unnamed_attributes(&op.name).iter();
    loop {
        match cursor.peek() {
            Some('%') => op.operands.push(operand(cursor)?),
            Some('(') => op.operands.extend(cursor.list(["(", ")"], operand)?),
            Some('[') if op.name == "stablehlo.slice" => ranges(cursor, &mut op.attributes)?,
            Some('[') if op.name == "stablehlo.get_tuple_element" => {
                cursor.expect("[")?;
                op.attributes.insert("index", Attribute::Integer(cursor.integer()?));
                cursor.expect("]")?;
            }
            Some('{' | ':') | None => break,
            Some(_) => match unnamed.next() {
                Some(name) => op.attributes.insert(name, attribute::value(cursor)?),
                None => keyword(cursor, op)?,
            },
        }
        cursor.eat(",");
    }
    op.attributes.read(cursor)?;
    result_types(cursor, op)
}

/// `: (a, b) -> c`, `: a, b -> c`, or a list of types that ends in those of the results.
fn result_types(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    cursor.expect(":")?;
    let mut listed = match cursor.peek() {
        Some('(') => types::results(cursor)?,
        _ => cursor.separated(types::ty)?,
    };
    op.result_types = match cursor.eat("->") {
        true => types::results(cursor)?,
        false => listed.split_off(listed.len().saturating_sub(op.result_count())),
    };
    Ok(())
}

/// `keyword = value`
fn keyword(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    let keyword = cursor.name("an operand, an attribute or `:`")?;
    cursor.expect("=")?;
    match keyword.as_str() {
        "batching_dims" | "contracting_dims" => {
            let role = keyword.trim_end_matches("_dims");
            op.attributes.insert(&format!("lhs_{role}_dimensions"), attribute::value(cursor)?);
            cursor.expect("x")?;
            op.attributes.insert(&format!("rhs_{role}_dimensions"), attribute::value(cursor)?);
        }
        "format" => {
            for (letter, name) in [("e", "exponent_bits"), ("m", "mantissa_bits")] {
                cursor.expect(letter)?;
                op.attributes.insert(name, Attribute::Integer(cursor.integer()?));
            }
        }
        _ => op.attributes.insert(generic_name(&op.name, &keyword), attribute::value(cursor)?),
    }
    Ok(())
}

/// `[start:limit, start:limit:stride]`
fn ranges(cursor: &mut Cursor, attributes: &mut Attributes) -> Result<(), Diagnostic> {
    let ranges = cursor.list(["[", "]"], |cursor| {
        let start = cursor.integer()?;
        cursor.expect(":")?;
        Ok([start, cursor.integer()?, if cursor.eat(":") { cursor.integer()? } else { 1 }])
    })?;
    for (part, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
        let entries = ranges.iter().map(|range| Attribute::Integer(range[part]));
        attributes.insert(name, Attribute::List(entries.collect()));
    }
    Ok(())
}

/// `{attributes} dense<…> : type`
fn constant(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    op.attributes.read(cursor)?;
    let span = Some(cursor.span());
    op.attributes.insert("value", attribute::value(cursor)?);
    let dense = op.attributes.dense("value").map_err(|error| error.at(span))?;
    let shape = dense.shape.iter().copied().map(Some).collect();
    op.result_types = vec![Type::Tensor { dtype: dense.elements.dtype(), shape }];
    Ok(())
}

/// `@name attributes {…} {…}`
fn module(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    if cursor.peek() == Some('@') {
        cursor.symbol()?;
    }
    body(cursor, op, Vec::new())
}

/// `private @name(arguments) -> (results) attributes {…} {…}`
fn function(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    if let visibility @ ("public" | "private" | "nested") = cursor.peek_word() {
        cursor.expect(visibility)?;
    }
    op.attributes.insert("sym_name", Attribute::Text(cursor.symbol()?));
    let arguments = cursor.list(["(", ")"], argument)?;
    if cursor.eat("->") {
        let annotated = |cursor: &mut Cursor| {
            types::ty(cursor)?;
            Attributes::default().read(cursor)
        };
        match cursor.peek() {
            Some('(') => drop(cursor.list(["(", ")"], annotated)?),
            _ => drop(types::ty(cursor)?),
        }
    }
    body(cursor, op, arguments)
}

/// `attributes {…} {…}`
fn body(
    cursor: &mut Cursor,
    op: &mut Operation,
    arguments: Vec<Argument>,
) -> Result<(), Diagnostic> {
    if cursor.eat_word("attributes") {
        op.attributes.read(cursor)?;
    }
    op.regions.push(region(cursor, arguments)?);
    Ok(())
}

/// `@name = <…> {attributes}`
fn mesh(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    cursor.symbol()?;
    cursor.expect("=")?;
    attribute::value(cursor)?;
    op.attributes.read(cursor)
}

/// `(%x init: %a), (%y init: %b) across dimensions = […] : types reducer(…) (…) {…}`, or with
/// `applies OP` in place of the reducer.
fn reduce(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    let pairs = cursor.separated(|cursor| {
        cursor.expect("(")?;
        let input = operand(cursor)?;
        cursor.expect("init")?;
        cursor.expect(":")?;
        let initial = operand(cursor)?;
        cursor.expect(")").and(Ok((input, initial)))
    })?;
    let (inputs, initials): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    op.operands = [inputs, initials].concat();
    let applied = cursor.eat_word("applies").then(|| op_name(cursor)).transpose()?;
    cursor.expect("across")?;
    plain(cursor, op)?;

    let reducer = match (applied, &op.result_types[..]) {
        (Some(name), [Type::Tensor { dtype, .. }]) => {
            let scalar = Type::Tensor { dtype: *dtype, shape: Vec::new() };
            applying(Operation::new(name, op.span), scalar)
        }
        _ => {
            cursor.expect("reducer")?;
            // Each pair is an accumulator and an item, but the block takes all accumulators first.
            let (mut accumulators, mut items) = (Vec::new(), Vec::new());
            while cursor.eat("(") {
                accumulators.push(argument(cursor)?);
                cursor.expect(",")?;
                items.push(argument(cursor)?);
                cursor.expect(")")?;
            }
            region(cursor, [accumulators, items].concat())?
        }
    };
    op.regions.push(reducer);
    Ok(())
}

/// The block that returns `op` of its two arguments.
fn applying(mut op: Operation, ty: Type) -> Block {
    let mut end = Operation::new("stablehlo.return".to_owned(), op.span);
    end.operands = vec![Use::of("result")];
    op.operands = vec![Use::of("lhs"), Use::of("rhs")];
    op.bindings = vec![("result".to_owned(), 1)];
    op.result_types = vec![ty.clone()];
    let arguments = ["lhs", "rhs"].map(|name| bare_argument(name.to_owned(), ty.clone()));
    Block { arguments: arguments.into(), operations: vec![op, end] }
}

/// `(%carried = %initial, …) : types attributes {…} cond {…} do {…}`
fn while_loop(cursor: &mut Cursor, op: &mut Operation) -> Result<(), Diagnostic> {
    let names = cursor.list(["(", ")"], |cursor| {
        let name = cursor.value_name()?;
        cursor.expect("=")?;
        op.operands.push(operand(cursor)?);
        Ok(name)
    })?;
    if cursor.eat(":") {
        op.result_types = cursor.separated(types::ty)?;
    }
    if cursor.eat_word("attributes") {
        op.attributes.read(cursor)?;
    }
    for keyword in ["cond", "do"] {
        cursor.expect(keyword)?;
        let typed = names.iter().cloned().zip(op.result_types.iter().cloned());
        let arguments = typed.map(|(name, ty)| bare_argument(name, ty)).collect();
        op.regions.push(region(cursor, arguments)?);
    }
    Ok(())
}

fn bare_argument(name: String, ty: Type) -> Argument {
    Argument { name, ty, source_name: None, attributes: Attributes::default() }
}
