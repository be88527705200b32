//! `tfc compile`: writes an artifact, or shows a stage on the way to one.

use std::io::Write;

use tfc::{Error, ErrorKind, Result};

use crate::args::CompileArgs;
use crate::output::{self, extension};
use crate::source::Text;

/// Compiled code names its source in its messages. It gets the file's name without the folder, so
/// that its bytes do not depend on where the file lies. The compiler's own messages keep the folder.
pub fn compile(args: &CompileArgs) -> Result<()> {
    let name = args.program.file_name().unwrap_or_default().to_string_lossy();
    compile_as(args, &name).map_err(|error| {
        match error.to_string().strip_prefix(&format!("{name}:")) {
            Some(rest) => Error::new(error.kind(), format!("{}:{rest}", args.program.display())),
            None => error,
        }
    })
}

fn compile_as(args: &CompileArgs, name: &str) -> Result<()> {
    let options = args.settings.options()?;
    let program = || {
        let program = Text::read_as(&args.program, name, &args.sizes, args.algebra)?.program()?;
        args.gradients.of(program.with_options(options)?)
    };
    let Some(path) = &args.output else {
        let stage = args.emit.expect("the grammar demands -o or --emit").stage()?;
        return output::print(program()?.emit(stage)?);
    };
    let refuse = |why| Err(Error::new(ErrorKind::Unsupported, why).context(path.display()));
    match (args.emit, extension(path) == "tfcx") {
        (None, true) => program()?.artifact()?.save(path),
        (None, false) => refuse("an artifact is a .tfcx file; for text, give --emit"),
        (Some(_), true) => refuse("--emit writes text, but a .tfcx file is an artifact"),
        (Some(emit), false) => {
            let stage = emit.stage()?;
            let text = program()?.emit(stage)?;
            tfc::file::write_atomically(path, |file| file.write_all(text.as_bytes()))
        }
    }
}
