//! What the shape rule of an extension demands of sizes.

use std::fmt::Display;

use tfc_ir::{Dim, Guard, Relation};

/// Collects the relations between sizes that an op needs. One that is plainly false refuses the
/// program; one over symbolic sizes is checked on entry to each call. In a message, `{lhs}` and
/// `{rhs}` stand for the two sizes.
pub struct Guards(pub(super) Vec<Guard>);

impl Guards {
    /// Demands `lhs == rhs`.
    pub fn equal(&mut self, lhs: impl Into<Dim>, rhs: impl Into<Dim>, message: impl Display) {
        self.0.push(Guard::new(Relation::equal(lhs.into(), rhs.into()), message.to_string()));
    }

    /// Demands `lhs <= rhs`.
    pub fn less_equal(&mut self, lhs: impl Into<Dim>, rhs: impl Into<Dim>, message: impl Display) {
        self.0.push(Guard::new(Relation::at_most(lhs.into(), rhs.into()), message.to_string()));
    }
}
