//! A tensor compiler.
