//! The rewrites. They regroup sums of products, which an einsum leaves the compiler free to do.

use std::sync::LazyLock;

use egg::{Applier, Id, PatternAst, Rewrite, Subst, Symbol, Var, rewrite};

use super::analysis::Parts;
use super::language::Term;
use super::{EGraph, join};

/// Associativity, once for each side that the inner step can be on. From any one tree, these reach
/// every other.
pub(super) static RULES: LazyLock<[Rewrite<Term, Parts>; 2]> = LazyLock::new(|| {
    [
        // (a b) c = (a c) b = (b c) a
        rewrite!("regroup-left"; "(join (join ?a ?b) ?c)" => { Regroup::new() }),
        // c (a b) = (a c) b = (b c) a
        rewrite!("regroup-right"; "(join ?c (join ?a ?b))" => { Regroup::new() }),
    ]
});

/// Adds the two other groupings of `?a`, `?b` and `?c`. A pattern could not put their operands in
/// canonical order.
struct Regroup([Var; 3]);

impl Regroup {
    fn new() -> Self {
        Self(["?a", "?b", "?c"].map(|name| name.parse().expect("a variable starts with ?")))
    }
}

impl Applier<Term, Parts> for Regroup {
    fn apply_one(
        &self,
        egraph: &mut EGraph,
        class: Id,
        subst: &Subst,
        _: Option<&PatternAst<Term>>,
        _: Symbol,
    ) -> Vec<Id> {
        let [a, b, c] = self.0.map(|var| subst[var]);
        let nodes_before = egraph.nodes().len();
        for (first, last) in [([a, c], b), ([b, c], a)] {
            let inner = join(egraph, first);
            // This has the leaves of `class`, so the analysis puts it there.
            join(egraph, [inner, last]);
        }
        if egraph.nodes().len() > nodes_before { vec![class] } else { Vec::new() }
    }

    fn vars(&self) -> Vec<Var> {
        self.0.to_vec()
    }
}
