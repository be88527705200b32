//! Compiles functions to native code, and runs that.

use std::num::NonZeroUsize;

use tfc_ir::{Function, Target};
use tfc_passes::Session;
use tfc_runtime::cpu::Isa;
use tfc_runtime::{Error, ErrorKind, Executable, Result, Tensor};

use super::Failure;

/// Compiles `function` as `session` says with each instruction set that this machine has, and hands
/// the code to `check`.
pub fn on_each_isa(
    function: &Function,
    session: &Session,
    check: impl Fn(&Executable) -> Result<(), Failure>,
) -> Result<(), Failure> {
    Isa::ALL.into_iter().filter(|isa| isa.is_available()).try_for_each(|isa| {
        compile(function, &Session::new(Target { isa, ..session.target }, session.settings.clone()))
            .map_err(|error| format!("it does not compile: {error}"))
            .and_then(|executable| check(&executable))
            .map_err(|failure| format!("native code ({isa}): {failure}"))
    })
}

fn compile(function: &Function, session: &Session) -> Result<Executable> {
    let (_, plan) = tfc_passes::plan_function(function, session)?;
    tfc_codegen::compile(&plan, &session.target)
}

/// Calls `executable` on one thread and on three, which must give the same bits.
pub fn run_native(executable: &Executable, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let call = |threads| {
        let threads = NonZeroUsize::new(threads).expect("a call has a thread");
        executable.clone().with_threads(threads).call(inputs)
    };
    let (alone, together) = (call(1)?, call(3)?);
    match alone.iter().zip(&together).position(|(a, b)| !a.identical(b)) {
        None => Ok(alone),
        Some(position) => Err(Error::new(
            ErrorKind::Internal,
            format!("result {position} differs between one thread and three"),
        )),
    }
}
