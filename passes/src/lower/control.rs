//! Lowers checks and control flow, which the host runs between kernels.

use itertools::{Itertools, izip};
use tfc_ir::kernel::{Address, Body, Branch, Carried, Check, Loop, Repeat, Step, Strided};
use tfc_ir::{Builder, Diagnostic, Dim, Function, InstData, Op, Span, TensorType};
use tfc_runtime::DType;

use super::Lowering;
use super::graph::{Buffer, Graph, Home, Layout};

/// A step of the host whose buffers have no addresses yet. All of them are row-major.
pub(super) struct Control {
    pub operands: Vec<Buffer>,
    pub results: Vec<Buffer>,
    /// Memory for this step alone: the arena of its regions, and for a loop the flag of its test and
    /// a spare place for each carried value.
    pub scratch: Vec<Buffer>,
    pub has_effect: bool,
    kind: Kind,
}

enum Kind {
    Check { message: String, span: Option<Span> },
    Branch { arms: [Body; 2] },
    Loop { end: End, body: Body, settle: Body, input_strides: Vec<Dim>, output_strides: Vec<Dim> },
}

enum End {
    Counted { length: Dim, reverse: bool },
    While(Body),
}

impl Control {
    /// Lowers `inst`, and adds the buffers that it writes to `graph`.
    pub fn new(
        function: &Function,
        inst: &InstData,
        operands: Vec<Buffer>,
        graph: &mut Graph,
        lowering: &mut Lowering,
    ) -> Result<Self, Diagnostic> {
        let types = inst.results.iter().map(|&result| function.ty(result)).collect_vec();
        let (kind, carries) = match &inst.op {
            Op::Check { message } => (Kind::Check { message: message.clone(), span: inst.span }, 0),
            Op::If { branches: [yes, no] } => {
                (Kind::Branch { arms: [lowering.body(yes)?, lowering.body(no)?] }, 0)
            }
            Op::While { condition, body } => {
                let end = End::While(lowering.body(condition)?);
                (lower_loop(end, body, types.len(), 0, lowering)?, types.len())
            }
            &Op::Scan { ref body, length, carries, sequences, reverse } => (
                lower_loop(End::Counted { length, reverse }, body, carries, sequences, lowering)?,
                carries,
            ),
            _ => unreachable!("only a check or control flow is the host's work"),
        };
        let arena = |bodies: &[&Body]| {
            let bytes =
                bodies.iter().fold(Dim::ZERO, |bytes, body| bytes.maximum(body.arena_bytes));
            TensorType::new(DType::U8, [bytes])
        };
        let mut scratch = match &kind {
            Kind::Check { .. } => Vec::new(),
            Kind::Branch { arms: [yes, no] } => vec![arena(&[yes, no])],
            Kind::Loop { end, body, .. } => {
                let test = if let End::While(test) = end { test } else { body };
                vec![arena(&[test, body]), TensorType::new(DType::Bool, [1])]
            }
        };
        scratch.extend(types[..carries].iter().copied().cloned());

        let mut buffer = |ty: &TensorType| graph.buffer(ty, Home::Arena, Some(Layout::RowMajor));
        let results = types.into_iter().map(&mut buffer).collect();
        let scratch = scratch.iter().map(buffer).collect();
        Ok(Self { operands, results, scratch, has_effect: inst.op.has_effect(), kind })
    }

    /// The step when its buffers have these addresses.
    pub fn step(&self, address: impl Fn(Buffer) -> Address) -> Step {
        let [operands, results, scratch] = [&self.operands, &self.results, &self.scratch]
            .map(|buffers| buffers.iter().copied().map(&address).collect_vec());
        match &self.kind {
            Kind::Check { message, span } => {
                let (condition, values) = (operands[0], operands[1..].to_vec());
                Step::Check(Check { condition, values, message: message.clone(), span: *span })
            }
            Kind::Branch { arms } => {
                let (condition, inputs) = (operands[0], operands[1..].to_vec());
                Step::Branch(Box::new(Branch {
                    condition,
                    arms: arms.clone(),
                    inputs,
                    outputs: results,
                    arena: scratch[0],
                }))
            }
            Kind::Loop { end, body, settle, input_strides, output_strides } => {
                let (arena, flag, spares) = (scratch[0], scratch[1], &scratch[2..]);
                let carried = izip!(&operands, &results, spares)
                    .map(|(&initial, &result, &spare)| Carried { initial, result, spare });
                let strided = |addresses: &[Address], strides: &[Dim]| {
                    izip!(&addresses[spares.len()..], strides)
                        .map(|(&first, &stride)| Strided { first, stride })
                        .collect()
                };
                Step::Loop(Box::new(Loop {
                    repeat: match *end {
                        End::Counted { length, reverse } => Repeat::Counted { length, reverse },
                        End::While(ref test) => Repeat::While { test: test.clone(), flag },
                    },
                    body: body.clone(),
                    carried: carried.collect(),
                    inputs: strided(&operands, input_strides),
                    outputs: strided(&results, output_strides),
                    settle: settle.clone(),
                    arena,
                }))
            }
        }
    }
}

/// A loop whose `body` takes `carries` carried values and then a slice of each of `sequences`.
fn lower_loop(
    end: End,
    body: &Function,
    carries: usize,
    sequences: usize,
    lowering: &mut Lowering,
) -> Result<Kind, Diagnostic> {
    let params = body.params().iter().map(|param| body.ty(param.value)).collect_vec();
    let mut copy = Builder::region();
    let carried = params[..carries].iter().enumerate();
    let carried =
        carried.map(|(index, &ty)| copy.param(&index.to_string(), ty.clone())).try_collect()?;
    let stride =
        |(index, ty): (usize, &&TensorType)| if index < sequences { ty.bytes() } else { Dim::ZERO };
    Ok(Kind::Loop {
        end,
        body: lowering.body(body)?,
        settle: lowering.body(&copy.finish(carried)?)?,
        input_strides: params[carries..].iter().enumerate().map(stride).collect(),
        output_strides: body.results()[carries..]
            .iter()
            .map(|&result| body.ty(result).bytes())
            .collect(),
    })
}
