//! Rounds of [trials](super::trial), each of which puts more effort into what has done well.
//!
//! Without a budget, the trials of a round and their moves are fixed before it starts, so neither
//! the number of threads nor their speed changes the result.

use std::sync::Mutex;

use fastrand::Rng;

use super::Search;
use super::trial::{Candidate, Seed, Trial};
use crate::plan::anneal::Prices;
use crate::plan::auto::{MAX_SATURATED, auto};
use crate::plan::effort::{Meter, deserved};
use crate::plan::{Network, Tree};

/// One round of the schedule.
struct Round {
    /// The part of the effort that is left that it takes.
    share: f64,
    /// Its trials. With a budget, the list is repeated to fill all threads.
    starts: &'static [Start],
}

/// What a trial starts from. A number is a rank among the trees found so far.
#[derive(Clone, Copy)]
enum Start {
    Fresh(Seed),
    /// Anew, from the heuristic that led to this tree.
    Like(usize),
    From(usize),
}

const SCHEDULE: [Round; 4] = {
    use Seed::{Elimination, Greedy, MinFill, Sweep};
    use Start::{Fresh, From, Like};
    [
        Round {
            share: 0.2,
            starts: &[Fresh(MinFill), Fresh(Sweep), Fresh(Elimination), Fresh(Greedy)],
        },
        Round { share: 0.4, starts: &[From(0), Like(0), Like(1), Like(0)] },
        Round { share: 0.6, starts: &[From(0), Like(0)] },
        Round { share: 1.0, starts: &[From(0), From(0)] },
    ]
};

/// The most moves for each tensor in the first round, whose effort follows from the cost of a tree
/// that may be far from the best.
const MAX_FIRST_SWEEPS: f64 = 20_000.0;

/// How many of the best trees are kept.
const KEPT: usize = 4;

/// The state between rounds.
pub(super) struct Rounds<'a> {
    search: &'a Search<'a>,
    network: Network,
    prices: Prices,
    clock: Option<Meter>,
    /// The cost of the best tree that is known.
    cost: f64,
    /// The moves that have been handed out.
    spent: f64,
    /// Best first.
    found: Vec<(Seed, Candidate)>,
    /// The price and the multiply-adds of the best tree, also among running trials.
    leader: Mutex<Option<(f64, f64)>>,
}

impl<'a> Rounds<'a> {
    /// For a network that is known to have a tree of `cost`.
    pub fn new(
        search: &'a Search,
        network: Network,
        prices: Prices,
        clock: Option<Meter>,
        cost: f64,
    ) -> Self {
        let (found, leader) = Default::default();
        Self { search, network, prices, clock, cost, spent: 0.0, found, leader }
    }

    /// The best trees, best first. There are none if the clock has run out already.
    pub fn run(mut self) -> Vec<Tree> {
        if self.network.tensors().len() <= MAX_SATURATED {
            return vec![auto(&self.network, self.search.goal())];
        }
        for (number, round) in SCHEDULE.iter().enumerate() {
            if self.clock.is_some_and(|clock| clock.is_overdue()) {
                break;
            }
            let moves = self.moves_for(round);
            self.spent += moves;
            let results = self.play(number, round, moves);
            self.found.extend(results);
            self.found.sort_by(|a, b| a.1.price.total_cmp(&b.1.price));
            self.found.truncate(KEPT);
            self.cost = self.cost.min(self.found[0].1.tree.cost(self.search.cost));
        }
        self.found.into_iter().map(|(_, candidate)| candidate.tree).collect()
    }

    /// The moves of all trials of `round`, if there is no clock.
    fn moves_for(&self, round: &Round) -> f64 {
        let tensors = self.network.tensors().len();
        let moves = (deserved(tensors, self.cost) - self.spent).max(0.0) * round.share;
        if self.found.is_empty() { moves.min(MAX_FIRST_SWEEPS * tensors as f64) } else { moves }
    }

    fn play(&self, number: usize, round: &Round, moves: f64) -> Vec<(Seed, Candidate)> {
        let &Self { ref network, prices, clock, ref found, ref leader, .. } = self;
        let (threads, mut count) = (self.search.threads.max(1), round.starts.len());
        if clock.is_some() {
            count = count.next_multiple_of(threads);
        }
        let turns = count.div_ceil(threads) as f64;
        let time = clock.map(|clock| (clock, clock.left().mul_f64(round.share / turns)));
        let leader = || leader.lock().expect("no trial panics");
        let report = |candidate: &Candidate| {
            let mut leader = leader();
            if leader.is_none_or(|(price, _)| candidate.price < price) {
                *leader = Some((candidate.price, candidate.tree.multiply_adds()));
            }
        };
        let run = |index: usize| {
            let meter = match time {
                Some((clock, time)) => Meter::time(time.min(clock.left())),
                None => Meter::moves(moves / count as f64),
            };
            let random = Rng::with_seed(((number as u64) << 32) | index as u64);
            let trial = Trial { prices, meter, random, report: &report };
            match round.starts[index % round.starts.len()] {
                Start::Fresh(seed) => (seed, trial.explore(network, seed)),
                Start::Like(rank) => (found[rank].0, trial.explore(network, found[rank].0)),
                Start::From(rank) => (found[rank].0, trial.refine(found[rank].1.clone())),
            }
        };
        tfc_ir::parallel::map(count, threads, run, || {
            let best = *leader();
            best.into_iter().for_each(|(_, multiply_adds)| (self.search.watch)(multiply_adds));
        })
    }
}
