//! Internal to tfc: the tensor IR, its text form and its reference interpreter.
