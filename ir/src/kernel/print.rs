//! Prints plans and kernels for people to read. Nothing parses this text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::{Address, Axis, Base, Kernel, Plan, Term};
use crate::Dim;

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "plan: {} kernels, arena of {} bytes", self.launches.len(), self.arena_bytes)?;
        for launch in &self.launches {
            write!(f, "launch {}", launch.operands.values().format(", "))?;
            if let Some(span) = launch.span {
                write!(f, "  ; {span}")?;
            }
            write!(f, "\n{}", launch.kernel)?;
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
            Base::Null => f.write_str("null"),
        }?;
        if self.offset == Dim::ZERO { Ok(()) } else { write!(f, " + {}", self.offset) }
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
        writeln!(f, "  store {}", self.result)
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Load(operand) => return write!(f, "load {operand}"),
            Self::Position(operand) => return write!(f, "position {operand}"),
            Self::Constant(bits) => return write!(f, "constant {bits:#x}"),
            Self::Size(dim) => return write!(f, "size {dim}"),
            Self::Reduce(combiner, factors) => {
                return write!(f, "reduce {} {}", combiner.name(), factors.iter().format(" * "));
            }
            Self::Unary(op, _) => op.name(),
            Self::Binary(op, _) => op.name(),
            Self::Compare(op, _) => op.name(),
            Self::Select(_) => "select",
            Self::Convert(_) => "convert",
        };
        write!(f, "{name} {}", self.arguments().iter().format(", "))
    }
}
