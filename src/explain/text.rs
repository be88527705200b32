//! An explanation as a report for people.

use std::fmt::{self, Display, Formatter};

use super::{Band, Count, Explanation, Kernel, NotFused, Rewrite, Sliced, Verdict};

/// A longer formula tells a reader nothing, and is left to the JSON.
const MAX_FORMULA: usize = 120;

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (optimised, written) = (self.multiply_adds, self.multiply_adds_as_written);
        writeln!(f, "multiply-adds  {optimised}, from {written} as written")?;
        match self.peak_bytes_formula.as_ref().filter(|formula| formula.len() <= MAX_FORMULA) {
            Some(formula) => {
                writeln!(f, "peak bytes     {}, or in general {formula}", self.peak_bytes)?
            }
            None => writeln!(f, "peak bytes     {}", self.peak_bytes)?,
        }
        writeln!(f, "kernels        {}", self.kernels)?;
        writeln!(f, "guards         {} kept of {}", self.guards.kept.len(), self.guards.total)?;
        section(f, "Kernels", &self.steps)?;
        section(f, "Bands", &self.bands)?;
        section(f, "Rewrites", &self.rewrites)?;
        section(f, "Sliced", &self.sliced)?;
        section(f, "Not fused", &self.not_fused)?;
        section(f, "Guards", &self.guards.each)
    }
}

fn section(f: &mut Formatter<'_>, title: &str, entries: &[impl Display]) -> fmt::Result {
    if !entries.is_empty() {
        writeln!(f, "\n{title}")?;
    }
    entries.iter().try_for_each(|entry| writeln!(f, "  {entry}"))
}

/// A source position at the end of an entry's first line.
fn at(origin: Option<&String>) -> String {
    origin.map(|origin| format!("  ({origin})")).unwrap_or_default()
}

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0 < 1e7 { write!(f, "{:.0}", self.0) } else { write!(f, "{:.3e}", self.0) }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { result, points, runs, schedule, .. } = self;
        let ops = if self.ops.is_empty() { "copy".into() } else { self.ops.join(", ") };
        let spec = self.contraction.as_ref().map(|spec| format!(" \"{spec}\"")).unwrap_or_default();
        writeln!(f, "{ops}{spec}{}", at(self.origin.as_ref()))?;
        write!(f, "    ({}) -> {result}; {points} points; {schedule}", self.operands.join(", "))?;
        self.band.iter().try_for_each(|band| write!(f, "; in band {band}"))?;
        if runs.0 == 1.0 { Ok(()) } else { write!(f, "; runs {runs} times") }
    }
}

impl Display for Band {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { number, kernels, tasks, scratch_bytes } = self;
        write!(f, "{number}: {kernels} kernels in {tasks} tasks; {scratch_bytes} bytes a thread")
    }
}

impl Display for Rewrite {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.rule, at(self.origin.as_ref()))
    }
}

impl Display for Sliced {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} slices over {}{}",
            self.slices,
            self.labels.join(", "),
            at(self.origin.as_ref())
        )
    }
}

impl Display for NotFused {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}{}", self.op, self.result, self.reason, at(self.origin.as_ref()))
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verdict = if self.kept { "kept" } else { "dropped" };
        writeln!(f, "{}: {verdict}, {}{}", self.guard, self.reason, at(self.origin.as_ref()))?;
        write!(f, "    {}", self.message)
    }
}
