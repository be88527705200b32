//! Internal to tfc: the tracer and the importers.
