//! Remembers the trees of long searches, in a store that the caller provides.

use cranelift_entity::EntityRef;
use itertools::Itertools;

use super::{Network, Node, Tree};

/// Keeps bytes from one compilation to another. It may forget them, but never changes them.
pub trait Store {
    /// What was last put under `key`.
    fn get(&self, key: &str) -> Option<Vec<u8>>;
    /// Offers `bytes` for keeping.
    fn put(&self, key: &str, bytes: &[u8]);
}

/// The tree of `network` that `store` has under `key`.
pub(crate) fn recall(store: &dyn Store, key: &str, network: &Network) -> Option<Tree> {
    let bytes = store.get(key)?;
    let nodes =
        bytes.as_chunks().0.iter().map(|&node| Node::new(u32::from_le_bytes(node) as usize));
    let mut tree = Tree::new(network);
    nodes.tuples().for_each(|(a, b)| _ = tree.join([a, b]));
    Some(tree)
}

/// Puts `tree` under `key`, as the operands of each step in turn.
pub(crate) fn remember(store: &dyn Store, key: &str, tree: &Tree) {
    let nodes = tree.steps().flat_map(|(_, operands)| operands);
    store.put(key, &nodes.flat_map(|node| node.as_u32().to_le_bytes()).collect_vec());
}
