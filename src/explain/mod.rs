//! What the optimiser made of a program, gathered from its plan and its remarks.

mod text;

use serde::{Serialize, Serializer};
use tfc_ir::Span;
use tfc_ir::kernel::{Body, External, Launch, Member, Placed, Repeat, Step, volume};
use tfc_passes::{Remark, Session};

use crate::{Program, Result};

/// What the optimiser made of a [`Program`]: its kernels, costs, memory, rewrites and guards. It prints
/// as a report for people, and has a JSON form for programs.
///
/// Where a size is named, the figures are for its [hint](crate::Options::size_hint), or else for 256.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    multiply_adds: Count,
    multiply_adds_as_written: Count,
    peak_bytes: Count,
    /// The size of the arena as an expression, if it depends on named sizes.
    peak_bytes_formula: Option<String>,
    kernels: usize,
    steps: Vec<Kernel>,
    bands: Vec<Band>,
    rewrites: Vec<Rewrite>,
    sliced: Vec<Sliced>,
    not_fused: Vec<NotFused>,
    guards: Guards,
}

/// A number that may outgrow 64 bits. In JSON it is an integer where it can be.
#[derive(Clone, Copy, Debug)]
struct Count(f64);

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 < u64::MAX as f64 {
            true => serializer.serialize_u64(self.0 as u64),
            false => serializer.serialize_f64(self.0),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
struct Kernel {
    origin: Option<String>,
    /// The einsum step that it computes.
    contraction: Option<String>,
    /// The ops fused into it.
    ops: Vec<&'static str>,
    operands: Vec<String>,
    result: String,
    /// The points of its box of indices: for a contraction, its multiply-adds.
    points: Count,
    /// How often a call runs it, taking a `while` to turn once.
    runs: Count,
    schedule: &'static str,
    /// The number of its band, if it is in one. Its types and points are then those of a block.
    band: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
struct Band {
    /// Its place among the bands.
    number: usize,
    kernels: usize,
    /// The blocks and chains that threads share.
    tasks: Count,
    /// What each thread needs for the values that stay inside a task.
    scratch_bytes: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Rewrite {
    rule: &'static str,
    origin: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct Sliced {
    labels: Vec<String>,
    slices: Count,
    origin: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
struct NotFused {
    op: &'static str,
    result: String,
    reason: &'static str,
    origin: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct Guards {
    total: usize,
    kept: Vec<String>,
    each: Vec<Verdict>,
}

#[derive(Clone, Debug, Serialize)]
struct Verdict {
    guard: String,
    kept: bool,
    reason: String,
    /// What a call that breaks it is told, which names the op that needs it.
    message: String,
    origin: Option<String>,
}

impl Explanation {
    pub(crate) fn of(program: &Program) -> Result<Self> {
        let session = program.session();
        let (optimised, plan) = program.plan_call(&session)?;
        let arena = plan.body.arena_bytes;
        let mut explanation = Self {
            multiply_adds: Count(tfc_passes::multiply_adds(&optimised, &session)?),
            multiply_adds_as_written: Count(tfc_passes::multiply_adds(
                &tfc_passes::expand(&program.function)?,
                &session,
            )?),
            peak_bytes: Count(session.estimate(arena)),
            peak_bytes_formula: arena.as_constant().is_none().then(|| arena.to_string()),
            kernels: 0,
            steps: Vec::new(),
            bands: Vec::new(),
            rewrites: Vec::new(),
            sliced: Vec::new(),
            not_fused: Vec::new(),
            guards: Guards::default(),
        };
        explanation.add_kernels(&plan.body, 1.0, &session);
        explanation.kernels = explanation.steps.len();
        session.take_remarks().into_iter().for_each(|remark| explanation.add(remark));
        Ok(explanation)
    }

    /// Adds the kernels of `body`, which a call runs `runs` times.
    fn add_kernels(&mut self, body: &Body, runs: f64, session: &Session) {
        for step in &body.steps {
            match step {
                Step::Launch(launch) => self.steps.push(kernel(launch, runs, session)),
                Step::Band(band) => {
                    let position = Some(self.bands.len());
                    let blocks = |member: &Member| session.estimate(member.blocks());
                    self.steps.extend(band.members().map(|member| Kernel {
                        band: position,
                        ..kernel(&member.launch, runs * blocks(member), session)
                    }));
                    let tasks = band.strands.iter().map(|strand| blocks(&strand.members[0]));
                    self.bands.push(Band {
                        number: self.bands.len(),
                        kernels: band.members().count(),
                        tasks: Count(tasks.sum()),
                        scratch_bytes: band.scratch_bytes,
                    });
                }
                Step::External(step) => self.steps.push(external(step, runs, session)),
                Step::Check(_) => {}
                Step::Branch(branch) => {
                    branch.arms.iter().for_each(|arm| self.add_kernels(arm, runs, session))
                }
                Step::Loop(each) => {
                    let turns = match &each.repeat {
                        Repeat::Counted { length, .. } => session.estimate(*length),
                        Repeat::While { test, .. } => {
                            self.add_kernels(test, runs, session);
                            1.0
                        }
                    };
                    self.add_kernels(&each.body, runs * turns, session);
                }
            }
        }
    }

    fn add(&mut self, remark: Remark) {
        match remark {
            Remark::Rewrite { rule, span } => {
                self.rewrites.push(Rewrite { rule, origin: origin(span) })
            }
            Remark::Sliced { labels, slices, span } => {
                self.sliced.push(Sliced { labels, slices: Count(slices), origin: origin(span) });
            }
            Remark::NotFused { op, ty, reason, span } => {
                self.not_fused.push(NotFused {
                    op,
                    result: ty.to_string(),
                    reason,
                    origin: origin(span),
                });
            }
            Remark::Guard { guard, kept, reason } => {
                let (relation, origin) = (guard.relation, origin(guard.span));
                let message = guard.explain(relation.lhs, relation.rhs);
                self.guards.total += 1;
                self.guards.kept.extend(kept.then(|| relation.to_string()));
                self.guards.each.push(Verdict {
                    guard: relation.to_string(),
                    kept,
                    reason,
                    message,
                    origin,
                });
            }
        }
    }

    /// The multiply-adds of the contractions in one call. A `while` counts as one turn, and an `if` as
    /// its cheaper side.
    pub fn multiply_adds(&self) -> f64 {
        self.multiply_adds.0
    }

    /// The same for the program as it was written, in which an einsum without a path goes from left
    /// to right.
    pub fn multiply_adds_as_written(&self) -> f64 {
        self.multiply_adds_as_written.0
    }

    /// The memory that a call needs for its intermediates.
    pub fn peak_bytes(&self) -> f64 {
        self.peak_bytes.0
    }

    /// The number of kernels, counting those in a loop once.
    pub fn kernels(&self) -> usize {
        self.kernels
    }

    /// The guards that a call still checks, such as `k == l`.
    pub fn kept_guards(&self) -> impl Iterator<Item = &str> {
        self.guards.kept.iter().map(String::as_str)
    }

    /// All of it as JSON, whose keys `docs/explain.md` lists.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("an explanation holds only text and numbers")
    }
}

fn origin(span: Option<Span>) -> Option<String> {
    span.map(|span| span.to_string())
}

/// An extension op has a point for each element of its results.
fn external(external: &External, runs: f64, session: &Session) -> Kernel {
    let types = |tensors: &[Placed]| tensors.iter().map(|t| t.ty.to_string()).collect::<Vec<_>>();
    let elements = external.results.iter().map(|result| session.estimate(result.ty.elements()));
    Kernel {
        origin: origin(external.span),
        contraction: None,
        ops: vec![external.op.family()],
        operands: types(&external.operands),
        result: types(&external.results).join(", "),
        points: Count(elements.sum()),
        runs: Count(runs),
        schedule: tfc_codegen::EXTENSION_SCHEDULE,
        band: None,
    }
}

fn kernel(Launch { kernel, source, span, .. }: &Launch, runs: f64, session: &Session) -> Kernel {
    Kernel {
        origin: origin(*span),
        contraction: source.contraction.as_ref().map(ToString::to_string),
        ops: source.ops.clone(),
        operands: source.types[1..].iter().map(ToString::to_string).collect(),
        result: source.types[0].to_string(),
        points: Count(
            session.estimate(volume(&kernel.parallel)) * session.estimate(volume(&kernel.reduced)),
        ),
        runs: Count(runs),
        schedule: tfc_codegen::schedule_name(kernel, &session.target),
        band: None,
    }
}
