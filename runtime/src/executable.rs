//! Calls compiled functions: checks the inputs, provides all memory, and enters the code.

use std::borrow::{Borrow, BorrowMut};
use std::cell::Cell;
use std::fmt;
use std::io::Write;
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::abi::{self, Context, Failure, Functions, Report};
use crate::artifact::{Artifact, Manifest};
use crate::cpu::Cpu;
use crate::extension::Extensions;
use crate::loader::{self, Loaded};
use crate::pool::Block;
use crate::threads::MAX_THREADS;
use crate::timing::{self, Timings};
use crate::{Error, ErrorKind, Extent, Port, Result, Signature, Tensor, file};

/// Extents, on the stack for all but the largest signatures.
type Extents<T> = SmallVec<[T; 64]>;

/// A compiled function, ready to call from any number of threads. Clones share the code.
#[derive(Clone)]
pub struct Executable {
    code: Arc<Code>,
    threads: usize,
}

struct Code {
    manifest: Manifest,
    loaded: Loaded,
    /// Row-major.
    constants: Vec<Tensor>,
    /// The number of dynamic axes among the results.
    dynamic_results: usize,
}

/// The memory of a call that needs so little that the pool's lock would show in its time.
#[repr(align(64))]
struct OnStack([MaybeUninit<u8>; 4096]);

/// The sizes of one call whose guards hold.
#[derive(Default)]
struct Sizes {
    /// The dynamic extents of the inputs.
    inputs: Extents<i64>,
    /// The dynamic extents of the results.
    results: Extents<i64>,
    report: Report,
}

impl Executable {
    /// Loads a `.tfcx` file. One that is damaged, or is for another machine or a newer runtime, is
    /// refused before any of its code runs. So is one that needs an [extension](crate::extension)
    /// that is not registered.
    ///
    /// # Safety
    /// An artifact is native code, which every call runs. The file must have been written by tfc,
    /// and deserves the trust of a shared library.
    pub unsafe fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(file::from_io);
        // SAFETY: the caller vouches for the file.
        let loaded = bytes.and_then(|bytes| unsafe { Self::from_bytes(&bytes) });
        loaded.map_err(|error| error.context(path.display()))
    }

    /// As [`load`](Self::load), from the contents of a `.tfcx` file, such as `include_bytes!` gives.
    ///
    /// # Safety
    /// As for `load`.
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the caller vouches for the bytes.
        unsafe { Self::new(Artifact::parse(bytes)?) }
    }

    /// # Safety
    /// The image must keep the contract of [`abi`] and stay within the memory that the manifest and
    /// its own `shapes` function ask for.
    #[doc(hidden)]
    pub unsafe fn new(Artifact { manifest, image, constants }: Artifact) -> Result<Self> {
        let loaded = loader::load(&manifest, &image)?;
        let constants = constants.iter().map(Tensor::to_contiguous).collect::<Result<_>>()?;
        let threads = Cpu::host().cores.min(MAX_THREADS);
        let dynamic_results = manifest.signature.outputs().iter().map(Port::dynamic_axes).sum();
        Ok(Self { code: Arc::new(Code { manifest, loaded, constants, dynamic_results }), threads })
    }

    /// Writes a `.tfcx` file. On failure, a file that was at `path` stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        file::write_atomically(path, |out| out.write_all(&bytes))
    }

    /// What [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let Code { manifest, loaded, constants, .. } = &*self.code;
        let image = loaded.image.to_vec();
        Artifact { manifest: manifest.clone(), image, constants: constants.clone() }.to_bytes()
    }

    /// Limits each call to this many threads, in place of one for each core. The results do not
    /// depend on it.
    pub fn with_threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: threads.get().min(MAX_THREADS), ..self }
    }

    /// The inputs and results.
    pub fn signature(&self) -> &Signature {
        &self.code.manifest.signature
    }

    /// Runs the function. An input whose strides are not the declared ones is copied first.
    pub fn call(&self, inputs: &[impl Borrow<Tensor>]) -> Result<Vec<Tensor>> {
        self.call_with(&self.code.loaded.functions, inputs)
    }

    /// Makes one call, and times its launches.
    #[doc(hidden)]
    pub fn time_kernels(&self, inputs: &[Tensor]) -> Result<Timings> {
        let call = |functions: &Functions| self.call_with(functions, inputs);
        let (results, timings) = timing::record(&self.code.loaded.functions, call);
        results.map(|_| timings)
    }

    fn call_with(
        &self,
        functions: &Functions,
        inputs: &[impl Borrow<Tensor>],
    ) -> Result<Vec<Tensor>> {
        let mut sizes = Sizes::default();
        self.find_sizes(inputs, &mut sizes)?;
        let outputs = self.result_shapes(&sizes).map(|(port, shape)| allocate(port, shape));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.run(functions, &sizes, inputs, &mut outputs, Vec::new())?;
        Ok(outputs)
    }

    /// Runs the function, writing the results over `outputs`. An output that has another type or
    /// layout, or shares its memory with another tensor, is replaced by a new one; otherwise a
    /// repeated call allocates nothing. After a failure in mid-run, such as an index out of range,
    /// the outputs may be partly written; any other leaves them as they were.
    pub fn call_into(
        &self,
        inputs: &[impl Borrow<Tensor>],
        outputs: &mut [impl BorrowMut<Tensor>],
    ) -> Result<()> {
        let mut sizes = Sizes::default();
        self.find_sizes(inputs, &mut sizes)?;
        check_count("outputs", self.signature().outputs(), outputs.len())?;
        let mut replacements = Vec::new();
        for (index, (port, shape)) in self.result_shapes(&sizes).enumerate() {
            let output: &mut Tensor = outputs[index].borrow_mut();
            let fits =
                output.dtype() == port.dtype() && shape.clone().eq(output.shape().iter().copied());
            if !fits || output.as_mut_ptr().is_none() {
                replacements.push((index, allocate(port, shape)?));
            }
        }
        self.run(&self.code.loaded.functions, &sizes, inputs, outputs, replacements)
    }

    /// Checks the inputs and the guards. It fills in `sizes`, which is too large to move cheaply.
    fn find_sizes(&self, inputs: &[impl Borrow<Tensor>], sizes: &mut Sizes) -> Result<()> {
        let signature = self.signature();
        check_count("inputs", signature.inputs(), inputs.len())?;
        (0..self.code.dynamic_results).for_each(|_| sizes.results.push(0));
        for (port, input) in signature.inputs().iter().zip(inputs) {
            port.check(input.borrow(), &mut sizes.inputs)?;
        }
        let context = self.context(&sizes.inputs);
        // SAFETY: `self` keeps the code mapped. It reads one size for each dynamic axis of the
        // inputs, and writes one for each of the results'.
        let status = unsafe {
            (self.code.loaded.shapes)(&context, &mut sizes.report, sizes.results.as_mut_ptr())
        };
        self.outcome(status, &sizes.report).map_err(|error| match status {
            abi::STATUS_OVERFLOW => {
                let shapes: Vec<_> = inputs.iter().map(|input| input.borrow().shape()).collect();
                error.context(format!("inputs of shapes {shapes:?}"))
            }
            _ => error,
        })
    }

    /// What the `status` of an exported function means.
    #[inline]
    fn outcome(&self, status: i64, report: &Report) -> Result<()> {
        let (kind, message) = match status {
            abi::STATUS_OK => return Ok(()),
            abi::STATUS_OVERFLOW => (
                ErrorKind::OutOfMemory,
                "too big: a size that the program computes overflows 64 bits".into(),
            ),
            failed => match &self.code.manifest.failures[failed as usize - 1] {
                Failure::Guard(template) => (
                    ErrorKind::Guard,
                    abi::guard_message(template, report.values[0], report.values[1]),
                ),
                Failure::Check(template) => {
                    (ErrorKind::Check, abi::check_message(template, &report.values))
                }
            },
        };
        Err(Error::new(kind, message))
    }

    fn result_shapes<'a>(
        &'a self,
        sizes: &'a Sizes,
    ) -> impl Iterator<Item = (&'a Port, impl Iterator<Item = usize> + Clone)> {
        let mut rest = &sizes.results[..];
        self.signature().outputs().iter().map(move |port| {
            let mut dynamic = rest.iter();
            rest = &rest[port.dynamic_axes()..];
            let extents = port.shape().iter().filter_map(move |extent| match extent {
                Extent::Fixed(extent) => Some(*extent),
                Extent::Dynamic(_) => dynamic.next().map(|&extent| extent as usize),
            });
            (port, extents)
        })
    }

    /// A context with no memory yet.
    #[inline]
    fn context(&self, sizes: &[i64]) -> Context {
        Context {
            functions: &self.code.loaded.functions,
            image: self.code.loaded.image.as_ptr(),
            sizes: sizes.as_ptr(),
            buffers: null(),
            arena: null_mut(),
            scratch: null_mut(),
            scratch_bytes: self.code.manifest.scratch_bytes,
            threads: self.threads,
            extensions: null(),
        }
    }

    /// Runs the code. Each of the `outputs` must be writable and of its result's type, or else have
    /// a replacement that is, which takes its place if the run succeeds.
    fn run(
        &self,
        functions: &Functions,
        sizes: &Sizes,
        inputs: &[impl Borrow<Tensor>],
        outputs: &mut [impl BorrowMut<Tensor>],
        mut replacements: Vec<(usize, Tensor)>,
    ) -> Result<()> {
        let Code { manifest, loaded, constants, .. } = &*self.code;
        // One block holds the arena, the scratch memory and the table of buffers.
        let scratch_start = (sizes.report.arena_bytes as usize).next_multiple_of(abi::ALIGNMENT);
        let scratch_bytes = self.threads * manifest.scratch_bytes;
        let table_start = scratch_start + scratch_bytes.next_multiple_of(abi::ALIGNMENT);
        let buffers = inputs.len() + constants.len() + outputs.len();
        let bytes = table_start + buffers * size_of::<usize>();
        let (mut on_stack, mut block) = (OnStack([MaybeUninit::uninit(); _]), None);
        // An extension's kernel may read its results, so their memory must be initialised.
        let memory: *mut u8 = match bytes <= size_of::<OnStack>() && loaded.linked.is_empty() {
            true => on_stack.0.as_mut_ptr().cast(),
            false => {
                let taken = Block::new(bytes).map_err(|error| error.context(&manifest.arena))?;
                block.insert(taken).as_mut_ptr()
            }
        };
        let table = memory.wrapping_add(table_start).cast::<*const u8>();
        let mut slots = 0..buffers;
        let mut bind = |address: *const u8| {
            let slot = slots.next().expect("the table has a slot for each buffer");
            // SAFETY: the memory ends with the table, whose start is aligned.
            unsafe { table.add(slot).write(address) };
        };

        let mut copies = Vec::new();
        for (port, input) in manifest.signature.inputs().iter().zip(inputs) {
            match port.relayout(input.borrow())? {
                None => bind(input.borrow().as_ptr()),
                Some(copy) => bind(copies.push_mut(copy).as_ptr()),
            }
        }
        constants.iter().for_each(|constant| bind(constant.as_ptr()));
        let mut pending = replacements.iter_mut().peekable();
        for (index, output) in outputs.iter_mut().enumerate() {
            let replacement = pending.next_if(|(replaced, _)| *replaced == index);
            let target = replacement.map_or(output.borrow_mut(), |(_, tensor)| tensor);
            bind(target.as_mut_ptr().expect("outputs are contiguous and unshared"));
        }

        let extensions =
            Extensions { sites: &manifest.sites, linked: &loaded.linked, failure: Cell::new(None) };
        let context = Context {
            functions,
            extensions: (&raw const extensions).cast(),
            buffers: table.cast(),
            arena: memory,
            scratch: memory.wrapping_add(scratch_start),
            ..self.context(&sizes.inputs)
        };
        let mut report = Report::default();
        // SAFETY: the guards hold for these sizes. Each buffer has the type and layout that the code
        // was compiled for and outlives the call, and no other tensor shares an output's memory.
        // The arena and the scratch memory are as large as the code asked.
        let status = unsafe { (loaded.run)(&context, &mut report) };
        extensions.failure.take().map_or_else(|| self.outcome(status, &report), Err)?;
        for (index, replacement) in replacements {
            *outputs[index].borrow_mut() = replacement;
        }
        Ok(())
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").field("signature", self.signature()).finish_non_exhaustive()
    }
}

fn allocate(port: &Port, shape: impl Iterator<Item = usize>) -> Result<Tensor> {
    let shape: Extents<usize> = shape.collect();
    Tensor::uninit(port.dtype(), &shape).map_err(|error| {
        error.context(format!("result {}, {}{shape:?}", port.name(), port.dtype()))
    })
}

#[inline]
fn check_count(what: &str, ports: &[Port], given: usize) -> Result<()> {
    if given == ports.len() {
        return Ok(());
    }
    let why = format!("the number of {what} is {given}, but the function has {}", ports.len());
    Err(Error::new(ErrorKind::Shape, why))
}
