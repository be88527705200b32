//! Derivatives and batching, as a user of the `tfc` library meets them.

mod batching;
mod cases;
mod closures;
mod conventions;
mod harness;
mod networks;
mod properties;
mod rules;
mod support;
