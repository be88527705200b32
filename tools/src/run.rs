//! `tfc run` and `tfc einsum`: compile for the inputs as they lie in memory, and call once.

use tfc::{Einsum, Port, Program, Result};

use crate::args::{EinsumArgs, RunArgs};
use crate::inputs::Inputs;
use crate::output::Destination;
use crate::source::Source;

pub fn run(RunArgs { call, output }: &RunArgs) -> Result<()> {
    let source = Source::read(call)?;
    let signature = source.signature()?;
    let results = signature.outputs().len() + call.gradients.count(signature.inputs());
    let destination = Destination::new(output.as_deref(), results)?;
    let inputs = Inputs::for_call(call, signature.inputs())?;
    let results = source
        .compile_for(&inputs.specs(), call)
        .and_then(|executable| executable.call(&inputs.tensors))
        .map_err(|error| inputs.annotate(&error, signature.inputs().iter().map(Port::name)))?;
    destination.write(&results)
}

pub fn einsum(args: &EinsumArgs) -> Result<()> {
    let options = args.settings.options()?;
    let destination = Destination::new(args.output.as_deref(), 1)?;
    let inputs = Inputs::operands(&args.operands)?;
    let einsum = Einsum::new(&args.expression);
    let results = args
        .algebra
        .program(|semiring| Program::einsum(einsum.semiring(semiring), &inputs.specs()))
        .and_then(|program| program.with_options(options)?.compile()?.call(&inputs.tensors))
        .map_err(|error| inputs.annotate(&error, (0..).map(|i| format!("operand{i}"))))?;
    destination.write(&results)
}
