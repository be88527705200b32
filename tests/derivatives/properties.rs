//! Every case of the table agrees with finite differences, and between the modes, to second order.

use std::collections::BTreeSet;

use itertools::iproduct;
use tfc::{Backend, DType};
use tfc_ir::{BinaryOp, Combiner, Function, Op, UnaryOp};

use crate::cases;
use crate::harness::{Case, Sizes};

const DTYPES: [DType; 2] = [DType::F64, DType::C128];

/// One case in so many runs as native code too.
const NATIVE_SHARE: usize = 9;

fn check(table: fn(DType) -> Vec<Case>) {
    for (position, case) in DTYPES.into_iter().flat_map(table).enumerate() {
        let seed = 3 * position as u64;
        case.check(seed, Backend::Interpreter, Sizes::Static);
        case.check(seed + 1, Backend::Interpreter, Sizes::Symbolic);
        if position % NATIVE_SHARE == 0 {
            let sizes = if position % 2 == 0 { Sizes::Static } else { Sizes::Symbolic };
            case.check(seed + 2, Backend::Auto, sizes);
        }
    }
}

#[test]
fn elementwise_ops() {
    check(cases::elementwise);
}

#[test]
fn views() {
    check(cases::views);
}

#[test]
fn gathers_and_scatters() {
    check(cases::indexing);
}

#[test]
fn reductions() {
    check(cases::reductions);
}

#[test]
fn control_flow() {
    check(cases::control);
}

#[test]
fn blocks() {
    check(cases::blocks);
}

#[test]
fn compositions() {
    check(cases::compositions);
}

/// What the table must hold an op as, unless no derivative flows through it.
fn key(op: &Op) -> Option<String> {
    match op {
        Op::Constant(_) | Op::Size(_) | Op::Iota { .. } | Op::Compare(_) | Op::Check { .. } => None,
        Op::Extension(_) => None,
        Op::Reduce { combiner, .. } | Op::Cumulative { combiner, .. } => {
            Some(format!("{} {}", op.name(), combiner.name()))
        }
        Op::Block { derivative, .. } => Some(format!("block {}", derivative.name())),
        // A new op goes into `STRUCTURAL` as well.
        Op::Unary(_)
        | Op::Binary(_)
        | Op::Select
        | Op::Convert(_)
        | Op::Bitcast(_)
        | Op::Reshape(_)
        | Op::Transpose(_)
        | Op::Broadcast { .. }
        | Op::Slice(_)
        | Op::Concat { .. }
        | Op::Pad(_)
        | Op::Gather { .. }
        | Op::Scatter { .. }
        | Op::Fold { .. }
        | Op::Einsum { .. }
        | Op::If { .. }
        | Op::While { .. }
        | Op::Scan { .. } => Some(op.name().to_owned()),
    }
}

/// The ops that are defined on every dtype.
const STRUCTURAL: &str = "select, convert, reshape, transpose, broadcast, slice, concat, pad, gather, \
    scatter, fold, einsum, if, while, scan, block zero, block recomputed, block forward, block reverse";

fn collect(function: &Function, dtype: DType, seen: &mut BTreeSet<String>) {
    for (_, inst) in function.insts() {
        if inst.args.iter().any(|&arg| function.ty(arg).dtype == dtype) {
            seen.extend(key(&inst.op));
        }
        inst.op.regions().for_each(|region| collect(region, dtype, seen));
    }
}

#[test]
fn the_table_has_every_op() {
    use cases::*;
    for dtype in DTYPES {
        let mut seen = BTreeSet::new();
        let tables = [elementwise, views, indexing, reductions, control, blocks, compositions];
        for case in tables.iter().flat_map(|table| table(dtype)) {
            let function = tfc_ir::text::parse(&case.program().to_string(), &case.name).unwrap();
            collect(&function, dtype, &mut seen);
        }
        let mut needed: Vec<String> = STRUCTURAL.split(", ").map(Into::into).collect();
        needed.extend(dtype.is_float().then(|| "bitcast".into()));
        needed
            .extend(UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|op| op.name().into()));
        needed
            .extend(BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)).map(|op| op.name().into()));
        for (op, combiner) in iproduct!(["reduce", "cumulative"], Combiner::ALL) {
            needed.extend(combiner.accepts(dtype).then(|| format!("{op} {}", combiner.name())));
        }
        needed.retain(|key| !seen.contains(key));
        assert!(needed.is_empty(), "no case over {dtype} has {needed:?}");
    }
}
