//! Derivatives and batching, as a user of the `tfc` library meets them.

mod cases;
mod harness;
mod properties;
