//! From a program to native code: in two stages where some work can be done ahead, and by way of
//! the cache on disk.

use tfc_frontend::redeclare;
use tfc_ir::kernel::Plan;
use tfc_ir::{Function, Op};
use tfc_passes::{Session, Stages, expand, plan_function};

use crate::disk::code_key;
use crate::precompute::Precomputed;
use crate::{ErrorKind, Executable, Program, Result, Tensor};

/// The part of a search's budget that is for the work done ahead.
const AHEAD_SHARE: f64 = 0.25;

impl Program {
    /// The optimised function and the plan of what each call does.
    pub(crate) fn plan_call(&self, session: &Session) -> Result<(Function, Plan)> {
        self.in_stages(session, |stages| {
            let Some(Stages { once, each_call, .. }) = stages else {
                return Ok(plan_function(&self.function, session)?);
            };
            if session.settings.memory_limit.is_some() {
                let ahead = self.session();
                ahead.with_budget_share(AHEAD_SHARE, || plan_function(&once, &ahead))?;
            }
            Ok(plan_function(&each_call, session)?)
        })
    }

    pub(crate) fn compile_native(&self) -> Result<Executable> {
        let session = self.session();
        let generate = |function: &Function| self.generate(function, &session);
        self.in_stages(&session, |stages| {
            let Some(Stages { once, read, each_call }) = stages else {
                return Ok(Executable::native(self, generate(&self.function)?, None));
            };
            let once = session.with_budget_share(AHEAD_SHARE, || generate(&once))?;
            if read.is_empty() {
                let constants = once.call(&[] as &[Tensor])?;
                let code = generate(&redeclare::with_constants(&each_call, &constants)?)?;
                return Ok(Executable::native(self, code, None));
            }
            let precomputed = Precomputed::new(once, read, &self.bindings)?;
            Ok(Executable::native(self, generate(&each_call)?, Some(precomputed)))
        })
    }

    /// Gives `work` the program's two stages, if it has them. It is tried again without them if
    /// either breaks the memory limit, which the whole may yet keep to, or if the first has an
    /// extension op, which must fail in a call and not in the compiler.
    fn in_stages<T>(
        &self,
        session: &Session,
        work: impl Fn(Option<Stages>) -> Result<T>,
    ) -> Result<T> {
        let stages = tfc_passes::precompute(&self.function, self.bindings.len(), session)?;
        let is_limited = stages.is_some() && session.settings.memory_limit.is_some();
        let is_extension = |op: &Op| matches!(op, Op::Extension(_));
        let may_fail = stages.as_ref().is_some_and(|stages| stages.once.has_op(&is_extension));
        match work(stages) {
            Err(error) if may_fail || is_limited && error.kind() == ErrorKind::OutOfMemory => {
                session.take_remarks();
                work(None)
            }
            outcome => outcome,
        }
    }

    fn generate(&self, function: &Function, session: &Session) -> Result<tfc_runtime::Executable> {
        let (function, store) = (&expand(function)?, session.store.as_deref());
        let kept = store
            .and_then(|store| Some((store, code_key(function, self.options.backend, session)?)));
        let bytes = kept.as_ref().and_then(|(store, key)| store.get(key));
        // SAFETY: the cache gives back only what this compiler put there, in a folder that no other
        // user can write to.
        let cached = bytes.map(|bytes| unsafe { tfc_runtime::Executable::from_bytes(&bytes) });
        if let Some(Ok(code)) = cached {
            return Ok(self.options.limited(code));
        }
        let (_, plan) = plan_function(function, session)?;
        let code = tfc_codegen::compile(&plan, &self.options.codegen())?;
        if let Some((store, key)) = kept {
            store.put(&key, &code.to_bytes()?);
        }
        Ok(self.options.limited(code))
    }
}
