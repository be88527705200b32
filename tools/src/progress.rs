//! The progress bar of a search with a budget. It is drawn only if stderr is a terminal.

use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tfc::{Options, Progress};

const TEMPLATE: &str = "ordering {bar:30} {percent:>3}%  {msg}";

/// The one bar of the process, from the first report on.
static BAR: OnceLock<ProgressBar> = OnceLock::new();

/// `options` with a budget whose use is shown.
pub fn with_budget(options: Options, budget: Duration) -> Options {
    options.budget(budget).on_progress(show)
}

/// Takes the bar off the terminal, so that something else can be printed.
pub fn clear() {
    if let Some(bar) = BAR.get().filter(|bar| !bar.is_finished()) {
        bar.finish_and_clear();
    }
}

fn show(Progress { elapsed, budget, multiply_adds, .. }: Progress) {
    let bar = BAR.get_or_init(|| {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        ProgressBar::new(budget.as_millis() as u64).with_style(style)
    });
    bar.set_message(format!("best so far: 2^{:.2} multiply-adds", multiply_adds.log2()));
    bar.set_position(elapsed.as_millis() as u64);
}
