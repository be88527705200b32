//! `tfc order`: finds how to contract a network, and generates no code.

use std::path::Path;

use tfc::{Error, ErrorKind, Result};

use crate::args::OrderArgs;
use crate::output::{extension, print};
use crate::source::read_network;

pub fn order(args: &OrderArgs) -> Result<()> {
    let options = args.settings.options()?;
    require_json(&args.network, "only a network's .json can be ordered; try tfc explain")?;
    if let Some(output) = &args.output {
        require_json(output, "a plan goes to a .json file")?;
    }
    let plan = read_network(&args.network)?.plan(&options)?;
    // A long search is not lost if its plan cannot be saved.
    if args.json { print(plan.to_json()) } else { print(&plan) }?;
    args.output.iter().try_for_each(|output| plan.network().save(output))
}

fn require_json(path: &Path, why: &str) -> Result<()> {
    match extension(path) == "json" {
        true => Ok(()),
        false => Err(Error::new(ErrorKind::Unsupported, why).context(path.display())),
    }
}
