//! A tensor program as an MLIR module in the upstream dialects, as `docs/mlir.md` describes it.
//!
//! The module is written as text, which keeps the program's names and takes a fraction of the code
//! that `melior`'s builders would. MLIR then parses and verifies it.

mod code;
mod combining;
mod complex;
mod elementwise;
mod function;
mod indexing;
mod scalar;
mod structured;
mod tensor;

use std::cell::RefCell;

use melior::Context;
use melior::dialect::DialectRegistry;
use melior::ir::Module;
use tfc_ir::{Diagnostic, Function, Op};
use tfc_runtime::{Error, ErrorKind, Result};

use self::code::{Code, quoted};

/// The verified module for `function`, in which extension ops have been expanded.
pub fn module(function: &Function) -> Result<String> {
    refuse_extensions(function)?;
    let code = Code::default();
    let mut functions = vec![function::main(&code, function)];
    let mut helpers = code.helpers.take();
    while let Some(&helper) = helpers.get_index(functions.len() - 1) {
        let code = Code::default();
        functions.push(helper.define(&code));
        helpers.extend(code.helpers.take());
    }
    let name = quoted(function.name());
    let text = format!("module attributes {{tfc.name = {name}}} {{\n{}}}\n", functions.join("\n"));
    verify(&text)?;
    Ok(text)
}

fn refuse_extensions(function: &Function) -> Result<()> {
    function.insts().try_for_each(|(_, inst)| match &inst.op {
        Op::Extension(op) => {
            let message = format!(
                "the extension op {} has no lowering to core ops, so MLIR cannot express it",
                op.family()
            );
            Err(Diagnostic::new(ErrorKind::Unsupported, message).at(inst.span).into())
        }
        op => op.regions().try_for_each(|region| refuse_extensions(region)),
    })
}

/// Has MLIR parse `text`, which also runs its verifier.
fn verify(text: &str) -> Result<()> {
    let complaints = RefCell::new(Vec::new());
    let registry = DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    context.attach_diagnostic_handler(|diagnostic| {
        complaints.borrow_mut().push(format!("{}: {diagnostic}", diagnostic.location()));
        true
    });
    Module::parse(&context, text).map(drop).ok_or_else(|| {
        let complaints = complaints.take().join("\n");
        Error::new(ErrorKind::Internal, format!("MLIR refuses the module: {complaints}"))
    })
}
