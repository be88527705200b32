//! Internal to tfc: the optimiser.
