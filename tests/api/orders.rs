//! Budgets for the search of contraction orders.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use tfc::{Options, Program, Progress};

/// An einsum of `%m` on each edge of the complete graph with these vertices.
fn clique(vertices: &str) -> String {
    let edges = vertices.chars().tuple_combinations().map(|(a, b)| format!("{a}{b}")).collect_vec();
    format!("einsum \"{}->\" {}", edges.join(","), edges.iter().map(|_| "%m").join(", "))
}

#[test]
fn the_einsums_of_a_program_share_its_budget() {
    let (small, large) = (clique("abcdefg"), clique("abcdefgh"));
    let text = format!("func @f(%m: f64[9, 9]) {{\n%s = {small}\n%l = {large}\nreturn %s, %l\n}}");
    let (budget, reports) = (Duration::from_secs(2), Arc::new(Mutex::new(Vec::<Progress>::new())));
    let sink = Arc::clone(&reports);
    let options = Options::new().budget(budget).on_progress(move |p| sink.lock().unwrap().push(p));
    let program = Program::parse(&text, "f.tfc").unwrap().with_options(options).unwrap();
    program.apply("order".parse().unwrap()).unwrap();

    let reports = reports.lock().unwrap();
    assert!(reports.iter().all(|report| report.budget == budget));
    assert!(reports.is_sorted_by_key(|report| report.elapsed));
    let part = |report: &Progress| report.elapsed.div_duration_f64(budget);
    // The larger einsum has a step on all of its eight labels, and the smaller one cannot.
    let first = reports.iter().rfind(|report| report.multiply_adds < 9_f64.powi(8)).unwrap();
    // The upper bounds leave room for a machine that is busy with other tests.
    assert!((0.35..0.8).contains(&part(first)), "{first:?}");
    assert!((0.9..1.5).contains(&part(reports.last().unwrap())), "{reports:?}");
}
