//! The `tfc` command line.

fn main() {}
