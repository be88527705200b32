//! Where the time of a call goes, kernel by kernel.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Serialize;
use tfc_codegen::{Summaries, Summary};

use crate::{Result, Tensor};

/// The fewest calls from which each kernel's best time is taken.
const MIN_CALLS: usize = 3;

/// The time of each distinct kernel in a call of a [`Program`](crate::Program), slowest first. It
/// prints as a table, and has a JSON form for programs.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    kernels: Vec<Kernel>,
}

#[derive(Clone, Debug, Serialize)]
struct Kernel {
    /// For all of its runs in one call, as are the cycles.
    ms: f64,
    runs: usize,
    gflop_per_s: f64,
    gb_per_s: f64,
    predicted_cycles: f64,
    schedule: &'static str,
    work: String,
    origin: Option<String>,
}

impl Profile {
    /// Calls `code` for about `window`.
    pub(crate) fn measure(
        code: &tfc_runtime::Executable,
        summaries: Summaries,
        inputs: &[Tensor],
        window: Duration,
    ) -> Result<Self> {
        let mut best = vec![(0, Duration::MAX); summaries.len()];
        let (start, mut calls) = (Instant::now(), 0);
        while calls < MIN_CALLS || start.elapsed() < window {
            let timings = code.time_kernels(inputs)?;
            for ((runs, time), (stages, _)) in best.iter_mut().zip(&summaries) {
                let stages = stages.iter().filter_map(|stage| timings.get(stage));
                *runs = stages.clone().map(|stage| stage.0).max().unwrap_or(0);
                *time = stages.map(|stage| stage.1).sum::<Duration>().min(*time);
            }
            calls += 1;
        }
        let ran = best.into_iter().zip(summaries).filter(|((runs, _), _)| *runs > 0);
        let kernels = ran.map(|((runs, time), (_, summary))| Kernel::new(summary, runs, time));
        let mut kernels: Vec<_> = kernels.collect();
        kernels.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        Ok(Self { kernels })
    }

    /// All of it as JSON, whose keys `docs/cli.md` lists.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a profile holds only text and numbers")
    }
}

impl Kernel {
    fn new(summary: Summary, runs: usize, time: Duration) -> Self {
        let per_nanosecond = |each: f64| each * runs as f64 / time.as_nanos().max(1) as f64;
        Self {
            ms: time.as_secs_f64() * 1e3,
            runs,
            gflop_per_s: per_nanosecond(summary.flops),
            gb_per_s: per_nanosecond(summary.bytes),
            predicted_cycles: summary.cycles * runs as f64,
            schedule: summary.schedule,
            work: summary.work,
            origin: summary.span.map(|span| span.to_string()),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: f64 = self.kernels.iter().map(|kernel| kernel.ms).sum();
        let cycles: f64 = self.kernels.iter().map(|kernel| kernel.predicted_cycles).sum();
        writeln!(f, "       ms   share  predicted    runs  GFLOP/s    GB/s  schedule   kernel")?;
        for kernel in &self.kernels {
            let Kernel { ms, runs, gflop_per_s, gb_per_s, schedule, work, .. } = kernel;
            let share = 100.0 * ms / total.max(f64::MIN_POSITIVE);
            let predicted = 100.0 * kernel.predicted_cycles / cycles.max(1.0);
            write!(f, "{ms:9.4} {share:6.1}% {predicted:9.1}% {runs:7} {gflop_per_s:8.1} ")?;
            write!(f, "{gb_per_s:7.1}  {schedule:9}  {work}")?;
            kernel.origin.iter().try_for_each(|origin| write!(f, "  at {origin}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
