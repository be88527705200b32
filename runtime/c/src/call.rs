//! Calls, and the sizes that a caller needs for one.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use tfc_runtime::{Call, ErrorKind, Refusal};

use crate::dlpack::{export, tfcrt_managed_tensor, tfcrt_tensor};
use crate::error::{Outcome, bad_argument, check_pointer, report, tfcrt_error, tfcrt_status};
use crate::function::{code_of, tfcrt_function};
use crate::overlap;
use crate::view::Views;

/// Checks the guards, and writes the extents of all results, one result after another, to
/// `extents`, which has room for `capacity` numbers. Only the inputs' dtypes and shapes matter.
///
/// # Safety
/// Each pointer must be NULL, or point to all that its count says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tfcrt_result_shapes(
    function: *const tfcrt_function,
    inputs: *const tfcrt_tensor,
    input_count: usize,
    extents: *mut i64,
    capacity: usize,
    error: *mut tfcrt_error,
) -> tfcrt_status {
    let write = |call: &mut Call| {
        let all = || call.results().flat_map(|(_, shape)| shape);
        let needed = all().count();
        if capacity < needed {
            let why =
                format_args!("the results have {needed} extents, but there is room for {capacity}");
            return Err(bad_argument(why));
        }
        check_pointer(extents, needed, "the array of extents")?;
        // SAFETY: the array has room for them all.
        all().enumerate().for_each(|(i, extent)| unsafe { extents.add(i).write(extent as i64) });
        Ok(())
    };
    // SAFETY: the caller vouches for the pointers.
    unsafe { report(error, || measure(function, inputs, input_count, write)) }
}

/// Checks the guards, and sets `*bytes` to the size of the workspace for `tfcrt_call_into` on inputs
/// of these dtypes and shapes.
///
/// # Safety
/// Each pointer must be NULL, or point to all that its count says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tfcrt_workspace_bytes(
    function: *const tfcrt_function,
    inputs: *const tfcrt_tensor,
    input_count: usize,
    bytes: *mut usize,
    error: *mut tfcrt_error,
) -> tfcrt_status {
    let write = |call: &mut Call| {
        check_pointer(bytes, 1, "the place for the size")?;
        // SAFETY: the caller vouches for a pointer that is not null.
        unsafe { bytes.write(call.workspace_bytes()) };
        Ok(())
    };
    // SAFETY: the caller vouches for the pointers.
    unsafe { report(error, || measure(function, inputs, input_count, write)) }
}

/// Hands `read` the call on inputs like these, which does not run.
///
/// # Safety
/// As for [`tfcrt_result_shapes`].
unsafe fn measure(
    function: *const tfcrt_function,
    inputs: *const tfcrt_tensor,
    input_count: usize,
    read: impl FnOnce(&mut Call) -> Outcome,
) -> Outcome {
    // SAFETY: the caller vouches for the pointers.
    let (code, inputs) = unsafe { (code_of(function)?, Views::new("input", inputs, input_count)?) };
    code.begin(inputs.types(), None, read)
}

/// Runs the function, and fills `results` with new tensors, or with NULLs if it fails. Free each with
/// its deleter. An input may have any strides, and is copied unless they are the signature's.
///
/// # Safety
/// Each pointer must be NULL, or point to all that its count or its shape says. Nothing may write the
/// inputs meanwhile. An input counts as every byte from its lowest to its highest: all must be
/// initialised, and if it holds bools, all are checked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tfcrt_call(
    function: *const tfcrt_function,
    inputs: *const tfcrt_tensor,
    input_count: usize,
    results: *mut *mut tfcrt_managed_tensor,
    result_count: usize,
    error: *mut tfcrt_error,
) -> tfcrt_status {
    let work = || {
        check_pointer(results, result_count, "the array of results")?;
        // SAFETY: the array has `result_count` slots, and no position is past those.
        let put = |(position, result)| unsafe { results.add(position).write(result) };
        (0..result_count).map(|position| (position, null_mut())).for_each(put);
        // SAFETY: the caller vouches for the pointers.
        let (code, inputs) =
            unsafe { (code_of(function)?, Views::new("input", inputs, input_count)?) };
        code.begin(inputs.types(), None, |call| call.check_outputs::<tfcrt_error>(result_count))?;
        // SAFETY: the caller vouches for the elements, and no result views a lent input.
        let lent =
            inputs.iter().map(|input| unsafe { input.lend() }).collect::<Outcome<Vec<_>>>()?;
        code.call(&lent)?.into_iter().map(export).enumerate().for_each(put);
        Ok(())
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { report(error, work) }
}

/// Runs the function, writing to the memory that `results` describe. Every tensor must have the
/// strides of the signature. A result must overlap nothing else, but may be just the memory of an
/// input for which `tfcrt_may_overwrite` holds.
///
/// All other memory is the `workspace`, which needs no alignment, or given NULL and 0 the runtime's.
/// With a workspace and one thread, a function without extension ops takes no lock and makes no
/// allocation or system call, even if it fails.
///
/// The results may be partly written after a failure in mid-run, such as TFCRT_CHECK_FAILED. A
/// refused argument or a guard on the inputs' shapes leaves them as they were.
///
/// # Safety
/// Each pointer must be NULL, or point to all that its count or its shape says. Nothing else may write
/// the inputs, or use the results or the workspace, meanwhile. Neither may hold the tensors' structs,
/// shapes or strides. For a function with extension ops both must be initialised, as by `calloc`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tfcrt_call_into(
    function: *const tfcrt_function,
    inputs: *const tfcrt_tensor,
    input_count: usize,
    results: *const tfcrt_tensor,
    result_count: usize,
    workspace: *mut c_void,
    workspace_bytes: usize,
    error: *mut tfcrt_error,
) -> tfcrt_status {
    let work = || {
        // SAFETY: the caller vouches for the pointers.
        let (code, inputs, results) = unsafe {
            let code = code_of(function)?;
            (
                code,
                Views::new("input", inputs, input_count)?,
                Views::new("result", results, result_count)?,
            )
        };
        let workspace = workspace.cast::<MaybeUninit<u8>>();
        check_pointer(workspace, workspace_bytes, "the workspace")?;
        let reserved = workspace.addr()..workspace.addr() + workspace_bytes;
        overlap::check_memory(inputs, &reserved)?;
        overlap::check_memory(results, &reserved)?;
        // SAFETY: the caller lends these bytes, and no tensor lies in them.
        let workspace = (!workspace.is_null())
            .then(|| unsafe { std::slice::from_raw_parts_mut(workspace, workspace_bytes) });

        code.begin(inputs.types(), workspace, |call| {
            check_results(call, results)?;
            for (input, port) in inputs.iter().zip(code.signature().inputs()) {
                input.check_strides(port)?;
                // SAFETY: the caller vouches for the elements.
                unsafe { input.check_bools() }?;
            }
            overlap::check_results(code, inputs, results)?;
            let input = |position| Ok(inputs.get(position).first().cast_const());
            // SAFETY: types, strides, alignment, bools and overlaps have been checked, and the caller
            // vouches for the memory.
            unsafe { call.run(input, |position| results.get(position).first()) }
        })
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { report(error, work) }
}

/// Refuses `results` that lack the types and the strides that `call` gives its own.
fn check_results(call: &Call, results: Views) -> Outcome {
    call.check_outputs::<tfcrt_error>(results.len())?;
    for ((port, shape), given) in call.results().zip(results.iter()) {
        let kind = match given.dtype == port.dtype() {
            false => ErrorKind::Type,
            true if !shape.clone().eq(given.shape.iter().copied()) => ErrorKind::Shape,
            true => {
                given.check_strides(port)?;
                continue;
            }
        };
        let shape = std::fmt::from_fn(|f| f.debug_list().entries(shape.clone()).finish());
        let (name, dtype) = (given.name, port.dtype());
        let why =
            format_args!("{name} must be {dtype}{shape}, but is {}{:?}", given.dtype, given.shape);
        return Err(tfcrt_error::of(kind, why));
    }
    Ok(())
}
