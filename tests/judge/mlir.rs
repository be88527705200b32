//! Runs the MLIR module of a function in MLIR's own execution engine, after the passes that
//! `docs/mlir.md` gives to users.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::panic::{catch_unwind, resume_unwind};

use itertools::Itertools;
use melior::dialect::DialectRegistry;
use melior::ir::Module;
use melior::pass::PassManager;
use melior::{Context, ExecutionEngine, utility};
use tfc_ir::{Function, TensorType, interp};
use tfc_passes::Session;
use tfc_runtime::{Error, ErrorKind, Result, Tensor};

use super::Failure;

/// Has `memrefCopy`, and the conversions to `bf16`. MLIR reads the path up to a NUL, not by its length.
const SUPPORT: &str = concat!(env!("MLIR_SYS_220_PREFIX"), "/lib/libmlir_c_runner_utils.so\0");

/// Memory that is aligned for any element.
type Block = Vec<u128>;

/// The entry that the engine adds for a function. It takes the address of each argument, and then
/// that of the results.
type Packed = unsafe extern "C-unwind" fn(*const *mut usize);

thread_local! {
    /// What the running code has allocated, by address.
    static BLOCKS: RefCell<HashMap<usize, Block>> = RefCell::default();
    /// The message of the assertion that has failed.
    static MESSAGE: RefCell<String> = RefCell::default();
}

/// A module that is ready to be called.
pub struct Jit {
    engine: ExecutionEngine,
    function: Function,
}

/// Optimises `function` as `session` says, compiles its module, and hands that to `check`.
pub fn in_mlir(
    function: &Function,
    session: &Session,
    check: impl Fn(&Jit) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let session = Session::new(session.target, session.settings.clone());
    let function = tfc_passes::optimise(function, &session).map_err(|error| error.to_string())?;
    let text = tfc_codegen::mlir(&function).map_err(|error| error.to_string())?;
    compile(&text)
        .and_then(|engine| check(&Jit { engine, function }))
        .map_err(|failure| format!("MLIR: {failure}\n{text}"))
}

fn compile(text: &str) -> Result<ExecutionEngine, Failure> {
    let registry = DialectRegistry::new();
    utility::register_all_dialects(&registry);
    utility::register_all_passes();
    let context = Context::new_with_registry(&registry, false);
    utility::register_all_llvm_translations(&context);

    let manual = include_str!("../../docs/mlir.md").split("--pass-pipeline='").nth(1);
    let pipeline = manual.and_then(|rest| rest.split('\'').next()).expect("the manual has one");
    let passes = PassManager::new(&context);
    utility::parse_pass_pipeline(
        passes.as_operation_pass_manager(),
        &pipeline.split_whitespace().join(" "),
    )
    .map_err(|error| error.to_string())?;
    let mut module = Module::parse(&context, text).ok_or("the module does not parse")?;
    passes.run(&mut module).map_err(|_| "the module cannot be lowered, as shown above")?;
    if module.as_operation().to_string().contains("unrealized_conversion_cast") {
        return Err(format!("the passes leave some ops:\n{}", module.as_operation()));
    }

    let engine = ExecutionEngine::new(&module, 0, &[SUPPORT], false, false);
    let library: [(_, *const ()); 4] =
        [("malloc", malloc as _), ("free", free as _), ("puts", puts as _), ("abort", abort as _)];
    for (name, function) in library {
        // SAFETY: each lives as long as the process, and has the type that MLIR declares for it.
        unsafe { engine.register_symbol(name, function.cast_mut()) };
    }
    Ok(engine)
}

impl Jit {
    /// The module's results. A refusal is the interpreter's, if the module fails on the same guard
    /// or check, or if it is of a kind that the module leaves to its caller.
    pub fn call(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let refusal = interp::run(&self.function, inputs).err();
        if let Some(error) = refusal.clone().filter(|error| !self.notices(error, inputs)) {
            return Err(error);
        }
        let outcome = self.invoke(inputs);
        BLOCKS.take();
        outcome.unwrap_or_else(|| {
            let message = MESSAGE.take();
            let unexpected = Error::new(ErrorKind::Internal, format!("it asserts `{message}`"));
            Err(refusal.filter(|error| fits(&message, &error.to_string())).unwrap_or(unexpected))
        })
    }

    /// A module cannot be given inputs of other types, and does not check sizes for overflow.
    fn notices(&self, error: &Error, inputs: &[Tensor]) -> bool {
        let types = self.function.params().iter().map(|param| self.function.ty(param.value));
        let has_type = |(ty, input): (&TensorType, &Tensor)| {
            let mut axes = ty.shape.iter().zip(input.shape());
            (ty.dtype, ty.rank()) == (input.dtype(), input.rank())
                && axes.all(|(dim, &extent)| dim.as_usize().is_none_or(|fixed| fixed == extent))
        };
        types.len() == inputs.len()
            && types.zip(inputs).all(has_type)
            && !error.to_string().contains("overflows")
    }

    /// Calls the module on `inputs` of its types. It gives nothing if an assertion fails.
    fn invoke(&self, inputs: &[Tensor]) -> Option<Result<Vec<Tensor>>> {
        let mut arguments = inputs.iter().flat_map(descriptor).collect_vec();
        let types = self.function.results().iter().map(|&result| self.function.ty(result));
        let mut results = vec![0; types.clone().map(|ty| 3 + 2 * ty.rank()).sum()];
        let addresses = arguments.iter_mut().map(std::ptr::from_mut).chain([results.as_mut_ptr()]);
        let addresses = addresses.collect_vec();
        // SAFETY: the engine gives its entries this type, and a null pointer becomes `None`.
        let main: Option<Packed> = unsafe { std::mem::transmute(self.engine.lookup("_mlir_main")) };
        let main = main.expect("the module links");
        // SAFETY: each word of each input's descriptor is an argument, and `results` has room for
        // those of the results. The code has unwind tables, and holds nothing but `BLOCKS`.
        catch_unwind(|| unsafe { main(addresses.as_ptr()) }).ok()?;

        let mut words = &results[..];
        let read = |ty: &TensorType| {
            let descriptor = words.split_off(..3 + 2 * ty.rank()).expect("each has its words");
            let (first, shape) = (descriptor[1] as *const u8, &descriptor[3..][..ty.rank()]);
            let length = shape.iter().product::<usize>() * ty.dtype.size();
            // SAFETY: the passes give each result the identity layout, in a block that is still held.
            let bytes = unsafe { std::slice::from_raw_parts(first, length) };
            Tensor::from_bytes(ty.dtype, shape, bytes)
        };
        Some(types.map(read).collect())
    }
}

/// The words of a memref for a copy of `tensor`, which the module may overwrite: two addresses, an
/// offset, the extents and the strides.
fn descriptor(tensor: &Tensor) -> Vec<usize> {
    let (bytes, shape) = (tensor.to_bytes().unwrap(), tensor.shape());
    let address = malloc(bytes.len());
    // SAFETY: the block is new, and has that many bytes.
    unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) };
    let stride = |axis: usize| shape[axis + 1..].iter().fold(1, |a: usize, &b| a.wrapping_mul(b));
    itertools::chain!([address, address, 0], shape.iter().copied(), (0..shape.len()).map(stride))
        .collect()
}

/// Whether `message` is `template` with something in place of each part in braces.
fn fits(template: &str, mut message: &str) -> bool {
    template
        .split(['{', '}'])
        .step_by(2)
        .all(|piece| message.split_once(piece).map(|(_, rest)| message = rest).is_some())
}

/// A block is filled, so that reading what was never written shows in the results.
extern "C" fn malloc(bytes: usize) -> usize {
    let mut block = vec![u128::MAX / 3; bytes / size_of::<u128>() + 1];
    let address = block.as_mut_ptr() as usize;
    BLOCKS.with_borrow_mut(|blocks| blocks.insert(address, block));
    address
}

extern "C" fn free(address: usize) {
    BLOCKS.with_borrow_mut(|blocks| blocks.remove(&address));
}

/// A failed assertion prints its message, and then aborts.
unsafe extern "C" fn puts(message: *const c_char) {
    // SAFETY: the caller passes a C string.
    MESSAGE.set(unsafe { CStr::from_ptr(message) }.to_string_lossy().into());
}

extern "C-unwind" fn abort() {
    resume_unwind(Box::new(()));
}
