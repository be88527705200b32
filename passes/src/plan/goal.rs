//! What makes one tree better than another: its cost, or first the size of its largest result.

use super::{Cost, Legs, Network, Tree};

/// An ordering of trees that a search by parts can follow.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub cost: Cost<'a>,
    /// Results of up to this many elements all count as equally small.
    room: f64,
}

/// How a tree or a subtree meets a [`Goal`]. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Total {
    largest: f64,
    cost: f64,
}

impl<'a> Goal<'a> {
    /// The least cost.
    pub fn cheapest(cost: Cost<'a>) -> Self {
        Self { cost, room: f64::INFINITY }
    }

    /// The smallest largest result, and with that the least cost.
    pub fn narrowest(cost: Cost<'a>) -> Self {
        Self { cost, room: 0.0 }
    }

    /// The total of the subtree that joins two others, which have these legs and totals.
    pub fn join(self, network: &Network, [left, right]: [(&Legs, Total); 2], result: f64) -> Total {
        let below = left.1.plus(right.1);
        let step = (self.cost)(network.work(left.0, right.0));
        below.plus(Total { largest: result.max(self.room), cost: step })
    }

    /// The best tree, given a search that builds one from the best subtrees.
    ///
    /// A subtree need be no narrower than the whole can be, which only a first search can tell.
    pub fn reach(self, search: impl Fn(Self) -> Tree) -> Tree {
        let tree = search(self);
        let room = tree.largest();
        if room > self.room { search(Self { room, ..self }) } else { tree }
    }
}

impl Total {
    /// Worse than that of any tree.
    pub const WORST: Self = Self { largest: f64::INFINITY, cost: f64::INFINITY };

    /// The total of the steps of both.
    pub fn plus(self, other: Self) -> Self {
        Self { largest: self.largest.max(other.largest), cost: self.cost + other.cost }
    }
}
