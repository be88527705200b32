//! Guards: relations between sizes that must hold before a function runs.

use std::fmt;

use itertools::Itertools;

use crate::{Dim, Span, Symbol};

/// How a [`Relation`] compares its sides. `>` and `>=` are written with the sides swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DimComparison {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
}

/// A statement about two sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Relation {
    /// The left side.
    pub lhs: Dim,
    /// How the sides compare.
    pub comparison: DimComparison,
    /// The right side.
    pub rhs: Dim,
}

impl Relation {
    /// `lhs == rhs`
    pub fn equal(lhs: Dim, rhs: Dim) -> Self {
        Self { lhs, comparison: DimComparison::Eq, rhs }
    }

    /// `lhs <= rhs`
    pub fn at_most(lhs: Dim, rhs: Dim) -> Self {
        Self { lhs, comparison: DimComparison::Le, rhs }
    }

    /// The relation that holds exactly when this one does not.
    pub fn negated(self) -> Self {
        let Self { lhs, rhs, .. } = self;
        match self.comparison {
            DimComparison::Eq => Self { comparison: DimComparison::Ne, ..self },
            DimComparison::Ne => Self::equal(lhs, rhs),
            DimComparison::Lt => Self::at_most(rhs, lhs),
            DimComparison::Le => Self { lhs: rhs, comparison: DimComparison::Lt, rhs: lhs },
        }
    }

    /// The symbols of both sides, each once.
    pub fn symbols(self) -> impl Iterator<Item = Symbol> {
        self.lhs.symbols().into_iter().chain(self.rhs.symbols()).unique()
    }

    /// The size that is 1 if the relation holds, and 0 if not.
    pub fn indicator(self) -> Dim {
        let gap = self.rhs - self.lhs;
        match self.comparison {
            DimComparison::Eq => Dim::ONE - self.negated().indicator(),
            DimComparison::Ne => gap.maximum(-gap).minimum(1),
            DimComparison::Lt => gap.maximum(0).minimum(1),
            DimComparison::Le => (gap + 1).maximum(0).minimum(1),
        }
    }

    /// Whether the relation holds, if the normal form of its sides settles that.
    pub fn decide(self) -> Option<bool> {
        if let (Some(lhs), Some(rhs)) = (self.lhs.as_constant(), self.rhs.as_constant()) {
            return Some(match self.comparison {
                DimComparison::Eq => lhs == rhs,
                DimComparison::Ne => lhs != rhs,
                DimComparison::Lt => lhs < rhs,
                DimComparison::Le => lhs <= rhs,
            });
        }
        let gap = self.rhs - self.lhs;
        let at_least = |gap: Dim, bound: i64| (gap - bound).is_non_negative();
        let differ = at_least(gap, 1) || at_least(-gap, 1);
        let (holds, fails) = match self.comparison {
            DimComparison::Eq => (gap == Dim::ZERO, differ),
            DimComparison::Ne => (differ, gap == Dim::ZERO),
            DimComparison::Lt => (at_least(gap, 1), at_least(-gap, 0)),
            DimComparison::Le => (at_least(gap, 0), at_least(-gap, 1)),
        };
        (holds || fails).then_some(holds)
    }

    /// The same statement with `==` and `!=` in one fixed direction.
    pub(crate) fn canonical(self) -> Self {
        match self.comparison {
            DimComparison::Eq | DimComparison::Ne if self.rhs < self.lhs => {
                Self { lhs: self.rhs, rhs: self.lhs, ..self }
            }
            _ => self,
        }
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = match self.comparison {
            DimComparison::Eq => "==",
            DimComparison::Ne => "!=",
            DimComparison::Lt => "<",
            DimComparison::Le => "<=",
        };
        write!(f, "{} {sign} {}", self.lhs, self.rhs)
    }
}

/// A relation that a function needs, and what to say when it fails. A guard outlives the op that
/// stated it.
#[derive(Clone, Debug)]
pub struct Guard {
    /// What must hold.
    pub relation: Relation,
    /// The message, in which `{lhs}` and `{rhs}` stand for the values of the two sides.
    pub message: String,
    /// Where the need arose.
    pub span: Option<Span>,
}

impl Guard {
    /// A guard with its own message.
    pub fn new(relation: Relation, message: impl Into<String>) -> Self {
        Self { relation, message: message.into(), span: None }
    }

    /// A guard that the user stated without a message.
    pub fn stated(relation: Relation) -> Self {
        Self::new(relation, format!("guard {relation} fails: its sides are {{lhs}} and {{rhs}}"))
    }

    /// The message for code that cannot fill in values. A side that only a call knows is in braces.
    pub fn fixed_message(&self) -> String {
        let show = |side: Dim| side.as_constant().map_or(format!("{{{side}}}"), |n| n.to_string());
        let Relation { lhs, rhs, .. } = self.relation;
        tfc_runtime::abi::guard_message(&self.message, show(lhs), show(rhs)).to_string()
    }

    /// The message for sides with these values.
    pub fn explain(&self, lhs: Dim, rhs: Dim) -> String {
        tfc_runtime::abi::guard_message(&self.message, lhs, rhs).to_string()
    }
}
