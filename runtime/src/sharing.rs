//! Which results of a compiled function may take the memory of which inputs.
//!
//! The compiler proves that for each pair alone. Any pairs may be used together, so long as no input
//! serves two results.

use serde::{Deserialize, Serialize};

/// The pairs, in space that grows with the number of ports and not with its square. Moments count
/// the steps of a call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// For each input, the first moment from which nothing reads it.
    pub unread_from: Vec<usize>,
    /// For each result, the first moment at which something writes it.
    pub written_from: Vec<usize>,
    /// For each result, the inputs that it can replace while they are still read, the best first.
    pub updates: Vec<Vec<usize>>,
}

impl Sharing {
    /// Whether `result` may start at the address of `input`, if both have the same type.
    pub fn allows(&self, input: usize, result: usize) -> bool {
        let moments = self.unread_from.get(input).zip(self.written_from.get(result));
        moments.is_some_and(|(unread, written)| unread <= written)
            || self.updates.get(result).is_some_and(|updates| updates.contains(&input))
    }

    /// For each result, the one of the `donated` inputs whose memory it takes, among those that `fit`
    /// it. As many results as can be get one, once each update has its own input.
    pub(crate) fn donors(
        &self,
        mut donated: Vec<usize>,
        fit: impl Fn(usize, usize) -> bool,
    ) -> Vec<Option<usize>> {
        let mut is_free = vec![false; self.unread_from.len()];
        donated.iter().for_each(|&input| is_free[input] = true);
        let mut take =
            |input: usize, result| fit(input, result) && std::mem::take(&mut is_free[input]);
        let updated = |(result, inputs): (usize, &Vec<usize>)| {
            inputs.iter().copied().find(|&input| take(input, result))
        };
        let mut donors: Vec<_> = self.updates.iter().enumerate().map(updated).collect();

        // An input that is read for longer suits fewer results, so it goes first.
        donated.retain(|&input| is_free[input]);
        donated.sort_by_key(|&input| self.unread_from[input]);
        for (result, donor) in donors.iter_mut().enumerate().filter(|(_, donor)| donor.is_none()) {
            let suits = |&input: &usize| self.allows(input, result) && fit(input, result);
            *donor = donated.iter().rposition(suits).map(|position| donated.remove(position));
        }
        donors
    }
}
