//! An `if`, a `while` or a `scan` taken apart, so that passes can edit what its regions take and
//! return without caring which of the three it is.
//!
//! Between two edits the parts need not fit: a carry is dropped first as a result, then as an input.

use itertools::Itertools;
use tfc_ir::{Builder, Definition, Diagnostic, Function, Op, Region, Value};

use crate::rewrite::{Rewriter, keep};

/// What the regions see of an operand. Operands come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// The operand at first, and then the body's result at the same position.
    Carry,
    /// One slice of it in each turn.
    Sequence,
    /// Always the operand itself.
    Fixed,
}

/// An operand that each region has a parameter for.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub value: Value,
    pub role: Role,
}

/// A control-flow op and its operands.
pub(crate) struct Flow {
    pub op: Op,
    /// The first operand of an `if`.
    pub selector: Option<Value>,
    pub inputs: Vec<Input>,
}

impl Flow {
    /// The parts of `op` on `args`, if it is control flow.
    pub fn new(op: &Op, args: &[Value]) -> Option<Self> {
        let (selector, args, carries, sequences) = match op {
            Op::If { .. } => (Some(args[0]), &args[1..], 0, 0),
            Op::While { body, .. } => (None, args, body.results().len(), 0),
            Op::Scan { carries, sequences, .. } => (None, args, *carries, *sequences),
            _ => return None,
        };
        let role = |position: usize| match position.checked_sub(carries) {
            None => Role::Carry,
            Some(later) if later < sequences => Role::Sequence,
            Some(_) => Role::Fixed,
        };
        let input = |(position, &value)| Input { value, role: role(position) };
        let inputs = args.iter().enumerate().map(input).collect();
        Some(Self { op: op.clone(), selector, inputs })
    }

    /// The op and its operands, put together again.
    pub fn into_parts(mut self) -> (Op, Vec<Value>) {
        if let Op::Scan { carries, sequences, .. } = &mut self.op {
            let count = |role| self.inputs.iter().filter(|input| input.role == role).count();
            (*carries, *sequences) = (count(Role::Carry), count(Role::Sequence));
        }
        let inputs = self.inputs.iter().map(|input| input.value);
        (self.op, self.selector.into_iter().chain(inputs).collect())
    }

    /// The body of a loop.
    pub fn body(&self) -> Option<&Region> {
        match &self.op {
            Op::While { body, .. } | Op::Scan { body, .. } => Some(body),
            _ => None,
        }
    }

    /// Leaves the op only the results at `positions`. `returning` makes a region that returns the
    /// given values of an old one, and is applied to the condition of a `while` too.
    pub fn keep_results(
        mut self,
        positions: &[usize],
        returning: impl Fn(&Function, &[Value]) -> Result<Function, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let narrowed = |region: &Region| {
            let results = positions.iter().map(|&position| region.results()[position]);
            returning(region, &results.collect_vec()).map(Region::new)
        };
        self.op = match self.op {
            Op::While { condition, body } => Op::While {
                condition: Region::new(returning(&condition, condition.results())?),
                body: narrowed(&body)?,
            },
            op => op.map_regions(narrowed)?,
        };
        Ok(self)
    }

    /// Leaves the op only the inputs at `positions`, and sorts them by role. In each region,
    /// `remake` adds the value of any other input that it reads.
    pub fn keep_inputs(
        self,
        positions: &[usize],
        remake: impl Fn(&mut Builder, Value) -> Result<Value, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let Self { op, selector, inputs } = self;
        let kept = positions.iter().copied().sorted_by_key(|&at| inputs[at].role).collect_vec();
        let mut is_kept = vec![false; inputs.len()];
        kept.iter().for_each(|&at| is_kept[at] = true);
        let op = op.map_regions(|region| {
            let params = region.params();
            let mut rewriter =
                Rewriter::new(region).keep_params(kept.iter().map(|&at| &params[at]))?;
            for at in params_read(region).into_iter().filter(|&at| !is_kept[at]) {
                rewriter.replace_param(&params[at], |out| remake(out, inputs[at].value))?;
            }
            rewriter.rewrite(keep).map(Region::new)
        })?;
        Ok(Self { op, selector, inputs: kept.iter().map(|&at| inputs[at]).collect() })
    }
}

/// The positions of the parameters that `region` reads or returns, ascending.
pub(crate) fn params_read(region: &Function) -> Vec<usize> {
    let read = region.insts().flat_map(|(_, inst)| &inst.args).chain(region.results());
    let position = |&value: &Value| match region.definition(value) {
        Definition::Param(position) => Some(position),
        Definition::Result(_) => None,
    };
    read.filter_map(position).sorted().dedup().collect()
}
