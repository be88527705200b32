//! One job's share of the slices, as `--slices` names it.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

/// One of `count` equal shares, whose `number` counts from 1.
#[derive(Clone, Copy)]
pub struct Share {
    number: usize,
    count: usize,
}

impl Share {
    /// Which of so many `slices` it has.
    pub fn of(self, slices: usize) -> Range<usize> {
        let end = |number: usize| (number as u128 * slices as u128 / self.count as u128) as usize;
        end(self.number - 1)..end(self.number)
    }
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        let share = text.split_once('/').and_then(parse);
        let share = share.filter(|share| (1..=share.count).contains(&share.number));
        share.ok_or("expected a share from 1/N to N/N, such as 3/16")
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
