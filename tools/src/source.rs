//! Reads a PROGRAM, whose extension gives its format, and compiles it for the inputs of a call.

use std::fs;
use std::path::Path;

use tfc::{Error, ErrorKind, Executable, Network, Program, Result, Signature, Spec};

use crate::args::{CallArgs, Settings, Sizes};
use crate::output::extension;

/// What a PROGRAM holds.
pub enum Source {
    Text(Text),
    Artifact(Executable),
}

/// A PROGRAM that is yet to be compiled.
pub enum Text {
    Program(Box<Program>),
    Network(Network),
}

impl Source {
    /// Reads the program of a call, after refusing flags that could not be honoured.
    pub fn read(call: &CallArgs) -> Result<Self> {
        let _ = call.settings.options()?;
        if extension(&call.program) != "tfcx" {
            return Text::read(&call.program, &call.sizes).map(Self::Text);
        }
        let idle_dim = (!call.random && !call.sizes.dims.is_empty()).then_some("--dim");
        if let Some(flag) = call.settings.needing_a_compiler().or(idle_dim) {
            return Err(refuse(&call.program, &format!("{flag} cannot change compiled code")));
        }
        // SAFETY: the user asked to run this file, and the manual says that it is native code.
        unsafe { Executable::load(&call.program) }.map(Self::Artifact)
    }

    /// The inputs and results, before any are given.
    pub fn signature(&self) -> Result<Signature> {
        match self {
            Self::Text(text) => Ok(text.program()?.signature()),
            Self::Artifact(executable) => Ok(executable.signature().clone()),
        }
    }

    /// Code for exactly these inputs, or an artifact's own.
    pub fn compile_for(self, inputs: &[Spec], settings: &Settings) -> Result<Executable> {
        let program = match self {
            Self::Text(Text::Program(program)) => program.specialise(inputs)?,
            Self::Text(Text::Network(network)) => network.program_for(inputs)?,
            Self::Artifact(executable) => {
                return Ok(settings.threads.into_iter().fold(executable, Executable::with_threads));
            }
        };
        program.with_options(settings.options()?)?.compile()
    }
}

impl Text {
    /// Reads a program, and fixes `sizes` in it.
    pub fn read(path: &Path, sizes: &Sizes) -> Result<Self> {
        let text = || {
            let cannot = |why| format!("cannot read {}: {why}", path.display());
            fs::read_to_string(path).map_err(|why| Error::new(ErrorKind::Io, cannot(why)))
        };
        match extension(path).as_str() {
            "tfc" => {
                let program = Program::parse(&text()?, &path.display().to_string())?;
                Ok(Self::Program(Box::new(program.fix_dims(sizes.dims.iter().cloned())?)))
            }
            "json" if sizes.dims.is_empty() => Network::from_json(&text()?)
                .map(Self::Network)
                .map_err(|error| error.context(path.display())),
            "json" => Err(refuse(path, "a network's sizes are fixed, so --dim does not apply")),
            "tfcx" => Err(refuse(path, "an artifact is compiled already, and holds no IR")),
            "mlir" => Err(refuse(path, "this build cannot read StableHLO")),
            _ => Err(refuse(path, "a program is a .tfc, .tfcx or .json file")),
        }
    }

    /// The program for the inputs that the file declares.
    pub fn program(&self) -> Result<Program> {
        match self {
            Self::Program(program) => Ok(Program::clone(program)),
            Self::Network(network) => network.program(),
        }
    }
}

fn refuse(path: &Path, why: &str) -> Error {
    Error::new(ErrorKind::Unsupported, why).context(path.display())
}
