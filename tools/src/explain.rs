//! `tfc explain`: says what the optimiser made of a program.

use tfc::Result;

use crate::args::ExplainArgs;
use crate::output::print;
use crate::source::Text;

pub fn explain(args: &ExplainArgs) -> Result<()> {
    let options = args.settings.options()?;
    let program = Text::read(&args.program, &args.sizes, args.algebra)?.program()?;
    let explanation = args.gradients.of(program.with_options(options)?)?.explain()?;
    if args.json { print(explanation.to_json()) } else { print(explanation) }
}
