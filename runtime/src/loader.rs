//! Maps an image as executable memory and gives it the runtime's function table. Code that was just
//! compiled and code from a file both come this way.

use std::env::consts::{ARCH, OS};

use memmap2::{Mmap, MmapMut};

use crate::abi::{self, Context, Functions, Launch};
use crate::artifact::Manifest;
use crate::extension::{self, Linked};
use crate::{Error, ErrorKind, Result, threads, tile};

/// Code in memory. The entry points are valid for as long as this lives.
pub(crate) struct Loaded {
    pub image: Mmap,
    pub functions: Functions,
    /// The op at each of the manifest's sites.
    pub linked: Vec<Linked>,
    pub shapes: abi::Shapes,
    pub run: abi::Run,
}

/// Loads `image`, if it is for this runtime and this machine, and its extensions are registered.
pub(crate) fn load(manifest: &Manifest, image: &[u8]) -> Result<Loaded> {
    let Manifest { abi: version, arch, os, isa, entries, .. } = manifest;
    let refuse = |why: String| Err(Error::new(ErrorKind::Unsupported, why));
    if *version != abi::VERSION {
        return refuse(format!("the code needs runtime interface {version}, not {}", abi::VERSION));
    }
    if arch != ARCH || os != OS {
        return refuse(format!("the code is for {arch} {os}, but this is {ARCH} {OS}"));
    }
    let Some(&tiles) = tile::table(*isa) else {
        return refuse(format!("the code needs {isa} instructions, which this processor lacks"));
    };
    if [entries.shapes, entries.run].iter().any(|&entry| entry >= image.len()) {
        return Err(Error::new(ErrorKind::Format, "an entry point lies outside the code"));
    }
    let linked = manifest.sites.iter().map(|site| Linked::new(&site.family, &site.payload));
    let linked = linked.collect::<Result<_>>()?;

    let map = || {
        let mut writable = MmapMut::map_anon(image.len())?;
        writable.copy_from_slice(image);
        writable.make_exec()
    };
    let image = map().map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot map the code as executable: {error}"))
    })?;
    let at = |offset: usize| image[offset..].as_ptr();
    // SAFETY: the addresses are not null, which is all that a function pointer needs in order to
    // exist. Whoever calls one vouches for the code.
    let (shapes, run) = unsafe {
        (
            std::mem::transmute::<*const u8, abi::Shapes>(at(entries.shapes)),
            std::mem::transmute::<*const u8, abi::Run>(at(entries.run)),
        )
    };
    let functions = Functions { launch, tiles, sin, cos, extension: extension::enter };
    Ok(Loaded { image, functions, linked, shapes, run })
}

/// A launch in progress, which its threads share.
struct Running(*const Context, *const Launch);

// SAFETY: the threads only read the context and the launch, and tasks write disjoint memory.
unsafe impl Sync for Running {}

impl Running {
    /// # Safety
    /// The pointers must be those that [`launch`] was given, `tasks` must be among the launch's, and
    /// no other call with the same `thread`, which is below the context's count, may be under way.
    unsafe fn run(&self, thread: usize, tasks: std::ops::Range<usize>) {
        let Self(context, launch) = *self;
        // SAFETY: the operands follow the launch, and this thread has its run of scratch to itself.
        unsafe {
            let scratch = (*context).scratch.add(thread * (*context).scratch_bytes);
            ((*launch).kernel)(context, launch.add(1).cast(), tasks.start, tasks.end, scratch);
        }
    }
}

/// # Safety
/// `context` must be that of the current call, and `launch` must be followed by its operands.
pub(crate) unsafe extern "C" fn launch(context: *const Context, launch: *const Launch) {
    // SAFETY: the caller passes valid pointers.
    let (threads, &Launch { tasks, grain, .. }) = unsafe { ((*context).threads, &*launch) };
    let running = Running(context, launch);
    // SAFETY: `for_each` keeps to the tasks and to `threads`, and never overlaps calls of a thread.
    threads::for_each(threads, tasks, grain, &|thread, tasks| unsafe {
        running.run(thread, tasks)
    });
}

extern "C" fn sin(x: f64) -> f64 {
    x.sin()
}

extern "C" fn cos(x: f64) -> f64 {
    x.cos()
}
