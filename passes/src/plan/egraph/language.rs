//! The terms of the e-graph. They carry no labels: those follow from the leaves under a term.

use egg::{Id, define_language};

define_language! {
    /// A partial result of a network.
    pub(super) enum Term {
        // The contraction of two terms with no leaf in common; the lowest leaf is in the first.
        "join" = Join([Id; 2]),
        // The tensor at this position of the network.
        Leaf(usize),
    }
}
