//! From a program to native code: in two stages where some work can be done ahead, and by way of
//! the cache on disk.

use tfc_frontend::redeclare;
use tfc_ir::kernel::Plan;
use tfc_ir::{Function, Op};
use tfc_passes::{Session, Stages, expand, plan_function};
use tfc_runtime::cpu;

use crate::disk::code_key;
use crate::precompute::Precomputed;
use crate::{Artifact, ErrorKind, Executable, Options, Program, Result, Tensor};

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
                let ahead = self.options.ahead().session();
                ahead.with_budget_share(AHEAD_SHARE, || plan_function(&once, &ahead))?;
            }
            Ok(plan_function(&each_call, session)?)
        })
    }

    pub(crate) fn compile_native(&self) -> Result<Executable> {
        let (options, session) = (&self.options, &self.session());
        let tfc_ir::Target { platform, isa, .. } = session.target;
        cpu::check_host(platform.arch, platform.os, isa.features(platform.arch))?;
        let load = |function: &Function| load(function, options, session);
        self.in_stages(session, |stages| match stages {
            None => Ok(Executable::native(self, load(&self.function)?, None)),
            Some(stages) if stages.read.is_empty() => {
                Ok(Executable::native(self, load(&self.run_ahead(&stages, session)?)?, None))
            }
            Some(Stages { once, read, each_call }) => {
                let once = session.with_budget_share(AHEAD_SHARE, || load(&once))?;
                let precomputed = Precomputed::new(once, read, &self.bindings)?;
                Ok(Executable::native(self, load(&each_call)?, Some(precomputed)))
            }
        })
    }

    pub(crate) fn native_artifact(&self) -> Result<Artifact> {
        self.finish_with(|function, session| generate(function, &self.options, session))
    }

    /// What `last` makes of the work that is left for each call, as an expanded function in which
    /// the captured tensors, and all that follows from constants alone, are constants.
    pub(crate) fn finish_with<T>(
        &self,
        last: impl Fn(&Function, &Session) -> Result<T>,
    ) -> Result<T> {
        let program = self.self_contained()?;
        let session = &program.session();
        program.in_stages(session, |stages| match stages {
            None => last(&expand(&program.function)?, session),
            Some(stages) => last(&expand(&program.run_ahead(&stages, session)?)?, session),
        })
    }

    /// Runs the first of `stages`, which reads only constants, on the host. Gives the second with
    /// the results as constants.
    fn run_ahead(&self, stages: &Stages, session: &Session) -> Result<Function> {
        let options = self.options.ahead();
        let ahead = options.session();
        let once = ahead.with_budget_share(AHEAD_SHARE, || load(&stages.once, &options, &ahead));
        session.charge(&ahead);
        Ok(redeclare::with_constants(&stages.each_call, &once?.call(&[] as &[Tensor])?)?)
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
}

/// The code for `function`, ready to call. `session` must be one of the `options`.
fn load(
    function: &Function,
    options: &Options,
    session: &Session,
) -> Result<tfc_runtime::Executable> {
    let artifact = generate(&expand(function)?, options, session)?;
    // SAFETY: this compiler has made the artifact, now or before: the cache gives back only what it
    // put there, in a folder that no other user can write to.
    Ok(options.limited(unsafe { tfc_runtime::Executable::from_artifact(artifact) }?))
}

/// The code for an expanded `function`, from the cache if it is there.
fn generate(function: &Function, options: &Options, session: &Session) -> Result<Artifact> {
    let store = session.store.as_deref();
    let kept = store.and_then(|store| Some((store, code_key(function, options.backend, session)?)));
    let bytes = kept.as_ref().and_then(|(store, key)| store.get(key));
    if let Some(Ok(artifact)) = bytes.as_deref().map(Artifact::from_bytes) {
        return Ok(artifact);
    }
    let (_, plan) = plan_function(function, session)?;
    let artifact = tfc_codegen::generate(&plan, &options.codegen())?;
    if let Some((store, key)) = kept {
        store.put(&key, &artifact.to_bytes()?);
    }
    Ok(artifact)
}
