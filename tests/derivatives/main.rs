//! Derivatives and batching, as a user of the `tfc` library meets them.

mod batching;
mod cases;
mod harness;
mod networks;
mod properties;
