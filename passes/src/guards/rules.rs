//! The conditional rules. Each looks at one node, and may give another expression for its value.
//!
//! A divisor may be zero or negative unless its interval says otherwise; `x // 0` is 0 and `x % 0`
//! is `x`. A condition fails when nothing is known.

use egg::Id;
use num_integer::Integer;
use tfc_ir::{Dim, DimOp};

use super::egraph::{Known, Sizes, Term};

/// The node `a op b`.
#[derive(Clone, Copy)]
pub(super) struct Operation<'a> {
    pub sizes: &'a Sizes,
    pub op: DimOp,
    pub a: Id,
    pub b: Id,
}

pub(super) const RULES: &[fn(Operation) -> Option<Dim>] = &[
    ordered_operands,
    small_dividend,
    congruent_dividend,
    multiple_in_dividend,
    common_factor,
    nested_quotient,
    nested_remainder,
];

impl Operation<'_> {
    fn operands(self) -> [Known; 2] {
        [self.a, self.b].map(|class| self.sizes.known(class))
    }

    /// The operands, if this is `//` or `%`.
    fn division(self) -> Option<[Known; 2]> {
        matches!(self.op, DimOp::FloorDiv | DimOp::Mod).then(|| self.operands())
    }

    /// The forms of `x` and `p` for each way to write this as `(x op p) op b`.
    fn nested(self, op: DimOp) -> impl Iterator<Item = [Dim; 2]> {
        self.sizes.terms_of(self.a).filter_map(move |term| match term {
            Term::Apply(inner, operands) if inner == op && self.op == op => {
                Some(operands.map(|class| self.sizes.known(class).form))
            }
            _ => None,
        })
    }
}

/// min(a, b) = a and max(a, b) = b, if a <= b
fn ordered_operands(node: Operation) -> Option<Dim> {
    let [a, b] = node.operands();
    let mut orders = [(a, b), (b, a)].into_iter();
    let (low, high) = orders.find(|(low, high)| low.interval.is_below(high.interval, 0))?;
    match node.op {
        DimOp::Min => Some(low.form),
        DimOp::Max => Some(high.form),
        _ => None,
    }
}

/// a // b = 0 and a % b = a, if 0 <= a < b or b = 0
fn small_dividend(node: Operation) -> Option<Dim> {
    let [a, b] = node.division()?;
    let is_small = a.interval.is_at_least(0) && a.interval.is_below(b.interval, 1);
    (is_small || b.form == Dim::ZERO).then_some(if node.op == DimOp::Mod {
        a.form
    } else {
        Dim::ZERO
    })
}

/// a % b = r, if b is a positive constant, and a is congruent to r
fn congruent_dividend(node: Operation) -> Option<Dim> {
    let [a, b] = node.division().filter(|_| node.op == DimOp::Mod)?;
    a.congruence.remainder(b.form.as_constant()?).map(Dim::from)
}

/// (x * b + y) % b = y % b, and (x * b + y) // b = x + y // b if b != 0
fn multiple_in_dividend(node: Operation) -> Option<Dim> {
    let [_, b] = node.division()?;
    if node.op == DimOp::FloorDiv && b.interval.contains(0) {
        return None;
    }
    node.sizes.terms_of(node.a).find_map(|term| {
        let (x, y) = divide(node.sizes.spelling(term), b.form)?;
        let rest = if y == Dim::ZERO { y } else { Dim::apply(node.op, y, b.form) };
        Some(if node.op == DimOp::Mod { rest } else { x + rest })
    })
}

/// (g * x) // (g * y) = x // y and (g * x) % (g * y) = g * (x % y), for a constant g > 1
fn common_factor(node: Operation) -> Option<Dim> {
    let [a, b] = node.division()?.map(|operand| operand.form);
    let coefficients = [a, b].into_iter().flat_map(Dim::monomials).map(|(_, c)| i128::from(c));
    let g = i64::try_from(coefficients.fold(0, |g, c| c.gcd(&g))).ok().filter(|&g| g > 1)?;
    let reduced = Dim::apply(node.op, a.floor_div(g), b.floor_div(g));
    Some(if node.op == DimOp::Mod { reduced * g } else { reduced })
}

/// (x // p) // b = x // (p * b), if b >= 0. Otherwise the two roundings go different ways.
fn nested_quotient(node: Operation) -> Option<Dim> {
    let [_, b] = node.operands();
    let [x, p] = node.nested(DimOp::FloorDiv).next()?;
    b.interval.is_at_least(0).then(|| x.floor_div(p * b.form))
}

/// (x % p) % b = x % b, if p is a multiple of b
fn nested_remainder(node: Operation) -> Option<Dim> {
    let [_, b] = node.operands();
    let is_multiple = |p| divide(p, b.form).is_some_and(|(_, rest)| rest == Dim::ZERO);
    node.nested(DimOp::Mod).find(|&[_, p]| is_multiple(p)).map(|[x, _]| x.modulo(b.form))
}

/// `x` and `y` with `a = x * b + y`, where `x` is not zero and `y` has fewer terms than `a`.
fn divide(a: Dim, b: Dim) -> Option<(Dim, Dim)> {
    let (leading, scale) = b.monomials().into_iter().next()?;
    let (mut x, mut y) = (Dim::ZERO, a);
    for _ in a.monomials() {
        let part = y.monomials().into_iter().find_map(|(factors, coefficient)| {
            let rest = without(&factors, &leading)?.into_iter().product::<Dim>();
            (coefficient.checked_rem(scale)? == 0).then(|| rest * (coefficient / scale))
        });
        let Some(part) = part else { break };
        (x, y) = (x + part, y - part * b);
    }
    (!y.overflowed() && y.monomials().len() < a.monomials().len()).then_some((x, y))
}

/// What is left of the product of `factors` when `divisors` are cancelled, if it has them all.
pub(super) fn without(factors: &[Dim], divisors: &[Dim]) -> Option<Vec<Dim>> {
    let mut rest = factors.to_vec();
    for divisor in divisors {
        rest.remove(rest.iter().position(|factor| factor == divisor)?);
    }
    Some(rest)
}
