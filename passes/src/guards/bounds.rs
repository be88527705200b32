//! Two ways to bound a set of integers: an interval and a congruence.
//!
//! Every operation gives a superset of the true results. What does not fit 64 bits is widened, so
//! no product here overflows 128.

use num_integer::Integer;
use tfc_ir::DimOp;

/// Stands for no bound, and with its sign for none below.
const INFINITY: i128 = 1 << 63;

/// The integers from `low` to `high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    pub const ALL: Self = Self { low: -INFINITY, high: INFINITY };

    pub fn at_least(low: i64) -> Self {
        Self::new(low.into(), INFINITY)
    }

    pub fn at_most(high: i64) -> Self {
        Self::new(-INFINITY, high.into())
    }

    pub fn exactly(value: i64) -> Self {
        Self::new(value.into(), value.into())
    }

    fn new(low: i128, high: i128) -> Self {
        Self { low: low.clamp(-INFINITY, INFINITY - 1), high: high.clamp(1 - INFINITY, INFINITY) }
    }

    pub fn low(self) -> Option<i64> {
        (self.low > -INFINITY).then_some(self.low as i64)
    }

    pub fn high(self) -> Option<i64> {
        (self.high < INFINITY).then_some(self.high as i64)
    }

    pub fn contains(self, value: i64) -> bool {
        (self.low..=self.high).contains(&value.into())
    }

    pub fn is_at_least(self, bound: i64) -> bool {
        self.low().is_some_and(|low| low >= bound)
    }

    /// Whether each member is at least `gap` below each member of `other`.
    pub fn is_below(self, other: Self, gap: i128) -> bool {
        self.high < INFINITY && other.low > -INFINITY && self.high + gap <= other.low
    }

    /// The integers that are at least as large as some member.
    pub fn upwards(self) -> Self {
        Self { high: INFINITY, ..self }
    }

    /// The integers that are at most as large as some member.
    pub fn downwards(self) -> Self {
        Self { low: -INFINITY, ..self }
    }

    /// The members of both, unless there are none.
    pub fn meet(self, other: Self) -> Option<Self> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Self { low, high })
    }

    pub fn apply(op: DimOp, a: Self, b: Self) -> Self {
        let is_finite = |bound: i128| bound.abs() < INFINITY;
        let add = |x, y| match (is_finite(x), is_finite(y)) {
            (true, true) => x + y,
            (true, false) => y,
            (false, _) => x,
        };
        let divide = |x: i128, y: i128| if is_finite(x) { x.div_euclid(y.max(1)) } else { x };
        match op {
            DimOp::Add => Self::new(add(a.low, b.low), add(a.high, b.high)),
            DimOp::Mul => {
                let mut corners = [a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high];
                corners.sort_unstable();
                Self::new(corners[0], corners[3])
            }
            DimOp::Min => Self::new(a.low.min(b.low), a.high.min(b.high)),
            DimOp::Max => Self::new(a.low.max(b.low), a.high.max(b.high)),
            DimOp::FloorDiv if b.low >= 0 => {
                let low = match a.low >= 0 && b.low > 0 {
                    true => divide(a.low, b.high),
                    false => divide(a.low.min(0), b.low),
                };
                Self::new(low, divide(a.high.max(0), b.low))
            }
            DimOp::Mod if b.low > 0 || (b.low == 0 && a.low >= 0) => {
                let by_divisor = if b.low > 0 { add(b.high, -1) } else { INFINITY };
                Self::new(0, by_divisor.min(if a.low >= 0 { a.high } else { INFINITY }))
            }
            DimOp::FloorDiv | DimOp::Mod => Self::ALL,
        }
    }
}

/// The integers `residue + k * modulus`. With a modulus of 0 that is one integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Congruence {
    modulus: i128,
    residue: i128,
}

impl Congruence {
    pub const ALL: Self = Self { modulus: 1, residue: 0 };

    pub fn new(modulus: impl Into<i128>, residue: impl Into<i128>) -> Self {
        let (modulus, residue) = (modulus.into().abs(), residue.into());
        let residue = residue.checked_rem_euclid(modulus).unwrap_or(residue);
        if modulus.max(residue.abs()) < INFINITY { Self { modulus, residue } } else { Self::ALL }
    }

    /// The remainder that every member leaves by a positive `divisor`, if they all leave the same.
    pub fn remainder(self, divisor: i64) -> Option<i64> {
        let divisor = i128::from(divisor);
        (divisor > 0 && self.modulus % divisor == 0)
            .then(|| self.residue.rem_euclid(divisor) as i64)
    }

    /// The members of both, unless there are none.
    pub fn meet(self, other: Self) -> Option<Self> {
        let gap = other.residue - self.residue;
        let euclid = self.modulus.extended_gcd(&other.modulus);
        if gap.checked_rem(euclid.gcd).unwrap_or(gap) != 0 {
            return None;
        }
        Some(match (self.modulus, other.modulus) {
            (0, _) => self,
            (_, 0) => other,
            // The Chinese remainder theorem.
            (modulus, _) => {
                let period = other.modulus / euclid.gcd;
                let steps = (gap / euclid.gcd % period * euclid.x) % period;
                let both = Self::new(modulus * period, self.residue + modulus * steps);
                if both == Self::ALL { self } else { both }
            }
        })
    }

    pub fn apply(op: DimOp, a: Self, b: Self) -> Self {
        let common = a.modulus.gcd(&b.modulus);
        match op {
            DimOp::Add => Self::new(common, a.residue + b.residue),
            DimOp::Mul => {
                let crossed = (a.modulus * b.residue).gcd(&(b.modulus * a.residue));
                Self::new(crossed.gcd(&(a.modulus * b.modulus)), a.residue * b.residue)
            }
            DimOp::Min | DimOp::Max => Self::new(common.gcd(&(a.residue - b.residue)), a.residue),
            // The remainder differs from the dividend by a multiple of the divisor.
            DimOp::Mod => Self::new(common.gcd(&b.residue), a.residue),
            DimOp::FloorDiv if b.modulus == 0 && b.residue > 0 && a.modulus % b.residue == 0 => {
                Self::new(a.modulus / b.residue, a.residue.div_euclid(b.residue))
            }
            DimOp::FloorDiv => Self::ALL,
        }
    }
}
