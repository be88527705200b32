//! Links a module into an image: its data, then its functions, with no relocation left.

use cranelift_entity::PrimaryMap;
use tfc_runtime::Result;

use crate::cranelift::Backend;
use crate::module::{FunctionId, Module, Word};

/// Data and code never share a cache line, nor do two functions.
const FUNCTION_ALIGNMENT: usize = 64;

/// The image, and where each function starts in it.
pub fn link(
    module: &Module,
    backend: &mut Backend,
) -> Result<(Vec<u8>, PrimaryMap<FunctionId, usize>)> {
    let mut image = vec![0; module.data.words.len() * size_of::<i64>()];
    let mut starts = PrimaryMap::<FunctionId, usize>::new();
    for function in module.functions.values() {
        image.resize(image.len().next_multiple_of(FUNCTION_ALIGNMENT), 0);
        starts.push(image.len());
        image.extend(backend.machine_code(function)?);
    }
    for (word, bytes) in module.data.words.iter().zip(image.chunks_exact_mut(size_of::<i64>())) {
        let value = match *word {
            Word::Integer(value) => value,
            Word::Offset(function) => starts[function] as i64,
        };
        bytes.copy_from_slice(&value.to_le_bytes());
    }
    Ok((image, starts))
}
