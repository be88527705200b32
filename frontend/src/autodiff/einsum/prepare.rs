//! How a function gets its contraction trees before it is differentiated. That is the optimiser's
//! work, which this crate cannot call, so whoever compiles lends it for the time of a trace.

use std::cell::RefCell;
use std::rc::Rc;

use tfc_ir::{Diagnostic, Function};

/// Gives an equivalent function that suits differentiation.
pub type Preparation = Rc<dyn Fn(&Function) -> Result<Function, Diagnostic>>;

thread_local! {
    static CURRENT: RefCell<Option<Preparation>> = const { RefCell::new(None) };
}

/// Runs `work`, and passes whatever that differentiates on this thread through `preparation`.
pub fn preparing<T>(preparation: Preparation, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Preparation>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }
    let _outer = Restore(CURRENT.replace(Some(preparation)));
    work()
}

/// `function` as it is to be differentiated.
pub(crate) fn prepared(function: Function) -> Result<Function, Diagnostic> {
    match CURRENT.with_borrow(Clone::clone) {
        Some(preparation) => preparation(&function),
        None => Ok(function),
    }
}
