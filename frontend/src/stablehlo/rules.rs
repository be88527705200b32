//! The table of the ops that have a meaning, each with the rule that gives it.

use tfc_ir::{BinaryOp, Builder, Diagnostic, Op, UnaryOp, Value};

use super::frames::Held;
use super::importer::{Importer, operands};
use super::syntax::Operation;
use super::{control, custom_call, dot, elementwise, floats, fma, indexing, linalg, reduce, shape};

/// A rule that is given an op and its operands, and returns `Results`.
type Of<Operand, Results> =
    fn(&mut Importer, &Operation, &[Operand]) -> Result<Results, Diagnostic>;

/// How an op is imported.
pub(super) enum Rule {
    /// It hands operands on, so a region need not capture those that end up unused.
    Passing(Of<Held, Vec<Held>>),
    /// It computes with all of its operands.
    Computing(Computation),
}

pub(super) enum Computation {
    /// It is this op of the IR.
    Same(Op),
    /// A composition over one operand.
    Unary(fn(&mut Builder, Value) -> Result<Value, Diagnostic>),
    /// A composition over two operands.
    Binary(fn(&mut Builder, Value, Value) -> Result<Value, Diagnostic>),
    /// Anything else with one result.
    Single(Of<Value, Value>),
    /// Anything else.
    Several(Of<Value, Vec<Value>>),
}

impl Computation {
    pub fn apply(
        self,
        importer: &mut Importer,
        op: &Operation,
        args: &[Value],
    ) -> Result<Vec<Value>, Diagnostic> {
        let result = match self {
            Self::Same(same) => importer.builder().push(same, args),
            Self::Unary(rule) => operands(args).and_then(|[x]| rule(importer.builder(), x)),
            Self::Binary(rule) => operands(args).and_then(|[x, y]| rule(importer.builder(), x, y)),
            Self::Single(rule) => rule(importer, op, args),
            Self::Several(rule) => return rule(importer, op, args),
        };
        Ok(vec![result?])
    }
}

/// Whether the op with this name has a rule, or is part of the structure of a module.
pub(super) fn is_known(name: &str) -> bool {
    let structure = ["builtin.module", "func.func", "func.return", "stablehlo.return", "sdy.mesh"];
    structure.contains(&name) || rule(name).is_some()
}

pub(super) fn rule(name: &str) -> Option<Rule> {
    passing(name).map(Rule::Passing).or_else(|| computation(name).map(Rule::Computing))
}

fn passing(name: &str) -> Option<Of<Held, Vec<Held>>> {
    Some(match name {
        "func.call" => control::call,
        "stablehlo.composite" => control::composite,
        "stablehlo.if" => control::if_else,
        "stablehlo.case" => control::case,
        "stablehlo.while" => control::while_loop,
        "stablehlo.get_tuple_element" => control::tuple_element,
        "stablehlo.tuple" | "stablehlo.optimization_barrier" => control::identity,
        "sdy.sharding_constraint" | "sdy.reshard" => control::identity,
        _ => return None,
    })
}

fn computation(name: &str) -> Option<Computation> {
    match name.split_once('.')? {
        ("stablehlo", name) => stablehlo_elementwise(name).or_else(|| stablehlo(name)),
        ("chlo", name) => chlo(name),
        _ => None,
    }
}

fn unary(op: UnaryOp) -> Computation {
    Computation::Same(Op::Unary(op))
}

fn binary(op: BinaryOp) -> Computation {
    Computation::Same(Op::Binary(op))
}

fn stablehlo_elementwise(name: &str) -> Option<Computation> {
    use Computation::{Binary, Single, Unary};
    Some(match name {
        "abs" => unary(UnaryOp::Abs),
        "add" => binary(BinaryOp::Add),
        "and" => binary(BinaryOp::And),
        "atan2" => Binary(elementwise::atan2),
        "cbrt" => Unary(elementwise::cbrt),
        "ceil" => unary(UnaryOp::Ceil),
        "clamp" => Single(elementwise::clamp),
        "compare" => Single(elementwise::compare),
        "complex" => binary(BinaryOp::Complex),
        "convert" => Single(elementwise::convert),
        "cosine" => unary(UnaryOp::Cos),
        "count_leading_zeros" => unary(UnaryOp::LeadingZeros),
        "divide" => binary(BinaryOp::Div),
        "exp2" => Unary(floats::exp2),
        "exponential" => unary(UnaryOp::Exp),
        "exponential_minus_one" => unary(UnaryOp::Expm1),
        "floor" => unary(UnaryOp::Floor),
        "fma" => Single(fma::fma),
        "imag" => unary(UnaryOp::Imag),
        "is_finite" => Unary(floats::is_finite),
        "log" => unary(UnaryOp::Log),
        "log2" => Unary(floats::log2),
        "log_plus_one" => unary(UnaryOp::Log1p),
        "logistic" => Single(floats::logistic),
        "maximum" => binary(BinaryOp::Max),
        "minimum" => binary(BinaryOp::Min),
        "multiply" => binary(BinaryOp::Mul),
        "negate" => unary(UnaryOp::Neg),
        "not" => unary(UnaryOp::Not),
        "or" => binary(BinaryOp::Or),
        "popcnt" => unary(UnaryOp::Popcount),
        "power" => binary(BinaryOp::Pow),
        "real" => unary(UnaryOp::Real),
        "reduce_precision" => Single(floats::reduce_precision),
        "remainder" => binary(BinaryOp::Rem),
        "round_nearest_afz" => unary(UnaryOp::RoundAway),
        "round_nearest_even" => unary(UnaryOp::Round),
        "rsqrt" => unary(UnaryOp::Rsqrt),
        "select" => Single(elementwise::select),
        "shift_left" => binary(BinaryOp::Shl),
        "shift_right_arithmetic" => Binary(elementwise::shift_right_arithmetic),
        "shift_right_logical" => Binary(elementwise::shift_right_logical),
        "sign" => unary(UnaryOp::Sign),
        "sine" => unary(UnaryOp::Sin),
        "sqrt" => unary(UnaryOp::Sqrt),
        "subtract" => binary(BinaryOp::Sub),
        "tan" => unary(UnaryOp::Tan),
        "tanh" => unary(UnaryOp::Tanh),
        "xor" => binary(BinaryOp::Xor),
        _ => return None,
    })
}

fn stablehlo(name: &str) -> Option<Computation> {
    use Computation::{Several, Single};
    Some(match name {
        "batch_norm_inference" => Single(elementwise::batch_norm_inference),
        "bitcast_convert" => Single(elementwise::bitcast_convert),
        "broadcast" => Single(shape::broadcast),
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => Single(shape::broadcast_in_dim),
        "cholesky" => Several(linalg::cholesky),
        "concatenate" => Single(shape::concatenate),
        "constant" => Single(shape::constant),
        "custom_call" => Several(custom_call::custom_call),
        "dot" => Single(dot::dot),
        "dot_general" => Single(dot::dot_general),
        "dynamic_gather" => Single(indexing::dynamic_gather),
        "dynamic_pad" => Single(indexing::dynamic_pad),
        "dynamic_slice" => Single(indexing::dynamic_slice),
        "dynamic_update_slice" => Single(indexing::dynamic_update_slice),
        "gather" => Single(indexing::gather),
        "get_dimension_size" => Single(shape::get_dimension_size),
        "iota" | "dynamic_iota" => Single(shape::iota),
        "map" => Single(reduce::map),
        "pad" => Single(indexing::pad),
        "real_dynamic_slice" => Single(indexing::real_dynamic_slice),
        "reduce" => Several(reduce::reduce),
        "reduce_window" => Several(reduce::reduce_window),
        "reshape" | "dynamic_reshape" => Single(shape::reshape),
        "reverse" => Single(shape::reverse),
        "scatter" => Single(indexing::scatter),
        "slice" => Single(indexing::slice),
        "transpose" => Single(shape::transpose),
        "triangular_solve" => Several(linalg::triangular_solve),
        _ => return None,
    })
}

fn chlo(name: &str) -> Option<Computation> {
    use Computation::{Binary, Single, Unary};
    Some(match name {
        "acos" => unary(UnaryOp::Acos),
        "acosh" => unary(UnaryOp::Acosh),
        "asin" => unary(UnaryOp::Asin),
        "asinh" => unary(UnaryOp::Asinh),
        "atan" => unary(UnaryOp::Atan),
        "atanh" => unary(UnaryOp::Atanh),
        "conj" => unary(UnaryOp::Conj),
        "constant" => Single(shape::constant),
        "constant_like" => Single(shape::constant_like),
        "cosh" => unary(UnaryOp::Cosh),
        "erf" => unary(UnaryOp::Erf),
        "erf_inv" => Unary(floats::erf_inv),
        "erfc" => unary(UnaryOp::Erfc),
        "is_inf" => Unary(floats::is_inf),
        "is_neg_inf" => Unary(floats::is_neg_inf),
        "is_pos_inf" => Unary(floats::is_pos_inf),
        "mulhi" => Binary(elementwise::multiply_high),
        "next_after" => Single(floats::next_after),
        "sinh" => unary(UnaryOp::Sinh),
        "square" => Unary(elementwise::square),
        "tan" => unary(UnaryOp::Tan),
        _ => {
            let plain = name.strip_prefix("broadcast_")?;
            return broadcast_counterpart(plain).and(Some(Single(elementwise::broadcasting)));
        }
    })
}

/// The rule for operands of one shape that `chlo.broadcast_NAME` extends to any that broadcast.
pub(super) fn broadcast_counterpart(name: &str) -> Option<Computation> {
    if name == "next_after" { chlo(name) } else { stablehlo_elementwise(name) }
}
