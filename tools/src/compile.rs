//! `tfc compile`: writes an artifact, or shows a stage on the way to one.

use std::io::Write;

use tfc::{Error, ErrorKind, Result};

use crate::args::CompileArgs;
use crate::output::{self, extension};
use crate::source::Text;

pub fn compile(args: &CompileArgs) -> Result<()> {
    let options = args.settings.options()?;
    let program = || {
        let program = Text::read(&args.program, &args.sizes, args.algebra)?.program()?;
        args.gradients.of(program.with_options(options)?)
    };
    let Some(path) = &args.output else {
        let stage = args.emit.expect("the grammar demands -o or --emit").stage()?;
        return output::print(program()?.emit(stage)?);
    };
    let refuse = |why| Err(Error::new(ErrorKind::Unsupported, why).context(path.display()));
    match (args.emit, extension(path) == "tfcx") {
        (None, true) => program()?.compile()?.save(path),
        (None, false) => refuse("an artifact is a .tfcx file; for text, give --emit"),
        (Some(_), true) => refuse("--emit writes text, but a .tfcx file is an artifact"),
        (Some(emit), false) => {
            let stage = emit.stage()?;
            let text = program()?.emit(stage)?;
            tfc::file::write_atomically(path, |file| file.write_all(text.as_bytes()))
        }
    }
}
