//! Compiles functions to native code, and runs that.

use std::num::NonZeroUsize;

use tfc_ir::Function;
use tfc_passes::Session;
use tfc_runtime::{Error, ErrorKind, Executable, Result, Tensor};

use super::Failure;
use super::backends::{backends, describe};

/// Compiles `function` as `session` says in each of the [`backends`], and hands the code to `check`.
pub fn on_each_backend(
    function: &Function,
    session: &Session,
    check: impl Fn(&Executable) -> Result<(), Failure>,
) -> Result<(), Failure> {
    backends(session.target, function.to_string().len()).iter().try_for_each(|settings| {
        let compile = || {
            let session = Session::new(settings.target, session.settings.clone());
            tfc_codegen::compile(&tfc_passes::plan_function(function, &session)?.1, settings)
        };
        compile()
            .map_err(|error| format!("it does not compile: {error}"))
            .and_then(|executable| check(&executable))
            .map_err(|failure| format!("native code ({}): {failure}", describe(settings)))
    })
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
