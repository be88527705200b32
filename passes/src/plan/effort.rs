//! Measures the effort of a search: in moves, which is repeatable, or by the clock.

use std::time::{Duration, Instant};

/// The cycles that one move of the annealer takes.
const CYCLES_PER_MOVE: f64 = 100.0;

/// A search of this many moves is not felt: it takes about half a second on one core.
const UNFELT_MOVES: f64 = 1e7;

/// The most moves that any network deserves.
const MAX_MOVES: f64 = 2.5e8;

/// A small network runs out of better trees after this many moves for each pair of tensors.
const MAX_MOVES_PER_PAIR: f64 = 4000.0;

/// The moves that a network deserves if its best known tree takes `cycles`: twice that time while
/// the search is not felt, and half of it beyond.
pub(super) fn deserved(tensors: usize, cycles: f64) -> f64 {
    let run = cycles / CYCLES_PER_MOVE;
    let useful = MAX_MOVES_PER_PAIR * (tensors as f64).powi(2) / 2.0;
    UNFELT_MOVES.clamp(run / 2.0, run * 2.0).min(useful).min(MAX_MOVES)
}

/// An allowance that is being used up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    /// The moves that are allowed, which may be infinite.
    moves: f64,
    spent: f64,
    /// The start and the length of the time that is allowed.
    time: Option<(Instant, Duration)>,
}

impl Meter {
    /// Never runs out.
    pub const UNLIMITED: Self = Self { moves: f64::INFINITY, spent: 0.0, time: None };

    /// Runs out after this many moves.
    pub fn moves(moves: f64) -> Self {
        Self { moves, ..Self::UNLIMITED }
    }

    /// Runs out when `time` has passed from now.
    pub fn time(time: Duration) -> Self {
        Self { time: Some((Instant::now(), time)), ..Self::UNLIMITED }
    }

    /// Counts `moves` as made.
    pub fn spend(&mut self, moves: f64) {
        self.spent += moves;
    }

    /// The time that is left, if it counts time.
    pub fn left(&self) -> Duration {
        self.time.map_or(Duration::MAX, |(start, time)| time.saturating_sub(start.elapsed()))
    }

    /// Whether it counts time, and that has run out.
    pub fn is_overdue(&self) -> bool {
        self.left().is_zero()
    }

    /// The part that is used, unless that is all of it.
    pub fn fraction(&self) -> Option<f64> {
        let of_time = |(start, time): (Instant, Duration)| {
            let elapsed = start.elapsed();
            (elapsed < time).then(|| elapsed.div_duration_f64(time))
        };
        let of_moves = (self.spent < self.moves).then(|| self.spent / self.moves)?;
        Some(of_moves.max(self.time.map_or(Some(0.0), of_time)?))
    }

    /// A meter for `share` of what is left, and at most `max_moves`. Its moves are not this one's.
    pub fn portion(&self, share: f64, max_moves: f64) -> Self {
        let time = self.time.map(|_| (Instant::now(), self.left().mul_f64(share)));
        Self { moves: ((self.moves - self.spent) * share).min(max_moves), spent: 0.0, time }
    }

    /// Runs `work` on a [`portion`](Self::portion), and counts its moves.
    pub fn lend<T>(&mut self, share: f64, max_moves: f64, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut portion = self.portion(share, max_moves);
        let result = work(&mut portion);
        self.spend(portion.spent);
        result
    }
}
