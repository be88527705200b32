//! Prints plans and kernels for people to read. Nothing parses this text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{
    Address, Axis, Band, Base, Body, Form, Kernel, Launch, Member, Placed, Plan, Repeat, Step, Term,
};
use crate::Dim;

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "plan: {}", self.body)
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} steps, arena of {} bytes", self.steps.len(), self.arena_bytes)?;
        self.guards.iter().try_for_each(|guard| writeln!(f, "guard {}", guard.relation))?;
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nested = |f: &mut Formatter<'_>, title: &str, body: &Body| {
            format!("{title}: {body}").lines().try_for_each(|line| writeln!(f, "  {line}"))
        };
        match self {
            Self::Launch(launch) => write!(f, "{}\n{}", heading(launch), launch.kernel),
            Self::Band(band) => band.fmt(f),
            Self::Check(check) => writeln!(f, "check {} else {:?}", check.condition, check.message),
            Self::External(external) => {
                let (op, operands, results) = (&external.op, &external.operands, &external.results);
                let (operands, results) = (operands.iter().join(", "), results.iter().join(", "));
                writeln!(f, "extension {} ({operands}) -> ({results})", op.family())
            }
            Self::Branch(branch) => {
                let (inputs, outputs) =
                    (branch.inputs.iter().format(", "), branch.outputs.iter().format(", "));
                writeln!(f, "if {} ({inputs}) -> ({outputs})", branch.condition)?;
                nested(f, "then", &branch.arms[0])?;
                nested(f, "else", &branch.arms[1])
            }
            Self::Loop(each) => {
                let inputs = each
                    .carried
                    .iter()
                    .map(|c| c.initial)
                    .chain(each.inputs.iter().map(|s| s.first));
                let outputs = each
                    .carried
                    .iter()
                    .map(|c| c.result)
                    .chain(each.outputs.iter().map(|s| s.first));
                writeln!(f, "loop ({}) -> ({})", inputs.format(", "), outputs.format(", "))?;
                match &each.repeat {
                    Repeat::Counted { length, reverse: false } => writeln!(f, "  up to {length}"),
                    Repeat::Counted { length, reverse: true } => {
                        writeln!(f, "  down from {length}")
                    }
                    Repeat::While { test, .. } => nested(f, "while", test),
                }?;
                nested(f, "do", &each.body)
            }
        }
    }
}

/// The first line of a launch.
fn heading(Launch { operands, span, .. }: &Launch) -> String {
    let origin = span.map(|span| format!("  ; {span}")).unwrap_or_default();
    format!("launch {}{origin}", operands.values().format(", "))
}

impl Display for Band {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "band: {} strands, scratch of {} bytes",
            self.strands.len(),
            self.scratch_bytes
        )?;
        for strand in &self.strands {
            let (kernels, blocks) = (strand.members.len(), strand.members[0].blocks());
            writeln!(f, "  strand: {kernels} kernels, {blocks} blocks")?;
            for Member { launch, across } in &strand.members {
                writeln!(f, "    {}", heading(launch))?;
                across.iter().try_for_each(|axis| writeln!(f, "      across {axis}"))?;
                launch.kernel.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        Ok(())
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.base {
            Base::Input(position) => write!(f, "input{position}"),
            Base::Constant(position) => write!(f, "constant{position}"),
            Base::Output(position) => write!(f, "output{position}"),
            Base::Arena => f.write_str("arena"),
            Base::Scratch => f.write_str("scratch"),
            Base::Null => f.write_str("null"),
        }?;
        if self.offset == Dim::ZERO { Ok(()) } else { write!(f, " + {}", self.offset) }
    }
}

impl Display for Placed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.ty, self.address)
    }
}

impl Display for Axis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} by [{}]", self.extent, self.strides.values().format(", "))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.parallel.iter().try_for_each(|axis| writeln!(f, "  parallel {axis}"))?;
        self.reduced.iter().try_for_each(|axis| writeln!(f, "  reduced {axis}"))?;
        for (node, data) in &self.nodes {
            writeln!(f, "  {node}: {} = {}", data.dtype, data.term)?;
        }
        let result = self.result;
        match &self.form {
            Form::Plain => writeln!(f, "  store {result}"),
            Form::Fold { initial, next, running } => {
                let (initial, next) = (initial.iter().format(", "), next.iter().format(", "));
                let when = if *running { "after each step" } else { "at the end" };
                writeln!(f, "  fold from ({initial}) to ({next}); store {result} {when}")
            }
            Form::Scatter { condition, offset } => {
                writeln!(f, "  store {result} at {offset} if {condition}")
            }
        }
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Load(operand) => return write!(f, "load {operand}"),
            Self::LoadAt(operand, offset) => return write!(f, "load {operand} at {offset}"),
            Self::Carry(index) => return write!(f, "carry {index}"),
            Self::Position(operand) => return write!(f, "position {operand}"),
            Self::Constant(bits) => return write!(f, "constant {bits:#x}"),
            Self::Size(dim) => return write!(f, "size {dim}"),
            Self::Reduce(algebra, factors) => {
                let product = format!(" {} ", algebra.product.name());
                return write!(
                    f,
                    "reduce {} {}",
                    algebra.sum.name(),
                    factors.iter().format(&product)
                );
            }
            Self::Unary(op, _) => op.name(),
            Self::Binary(op, _) => op.name(),
            Self::Compare(op, _) => op.name(),
            Self::Select(_) => "select",
            Self::Convert(_) => "convert",
            Self::Bitcast(_) => "bitcast",
        };
        write!(f, "{name} {}", self.arguments().iter().format(", "))
    }
}
