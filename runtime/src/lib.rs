//! Tensors, data files and the loader that runs code compiled by tfc.
