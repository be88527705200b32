//! Internal to tfc: the derive macro for trees of tensors.
