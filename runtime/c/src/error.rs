//! Errors as codes with messages, and the checks of pointers. None of this allocates.

use std::ffi::c_char;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use tfc_runtime::{Error, ErrorKind, Refusal};

/// TFCRT_OK, or the broad cause of a failure. Later releases may add causes.
pub type tfcrt_status = i32;

/// Success.
pub const TFCRT_OK: tfcrt_status = 0;
/// A pointer is NULL, or a tensor is malformed, misaligned, laid out wrongly or overlaps another.
pub const TFCRT_BAD_ARGUMENT: tfcrt_status = 1;
/// A tensor has the wrong dtype.
pub const TFCRT_BAD_TYPE: tfcrt_status = 2;
/// A tensor has the wrong rank or extents, or the number of tensors is wrong.
pub const TFCRT_BAD_SHAPE: tfcrt_status = 3;
/// A relation between sizes that the function requires does not hold.
pub const TFCRT_GUARD_FAILED: tfcrt_status = 4;
/// The running function found bad data, such as an index that is out of range.
pub const TFCRT_CHECK_FAILED: tfcrt_status = 5;
/// The code of an extension op has broken down.
pub const TFCRT_EXTENSION_FAILED: tfcrt_status = 6;
/// The artifact is damaged, or is none.
pub const TFCRT_BAD_FORMAT: tfcrt_status = 7;
/// The operating system refused a request.
pub const TFCRT_IO_FAILED: tfcrt_status = 8;
/// The workspace is too small, or memory could not be had.
pub const TFCRT_OUT_OF_MEMORY: tfcrt_status = 9;
/// This build or this machine cannot serve the request.
pub const TFCRT_UNSUPPORTED: tfcrt_status = 10;
/// A bug in tfc.
pub const TFCRT_INTERNAL_ERROR: tfcrt_status = 11;

/// The room for a message.
pub const TFCRT_MESSAGE_BYTES: usize = 1024;

/// Why a request was refused. It owns nothing, so it needs no freeing.
#[repr(C)]
pub struct tfcrt_error {
    /// What the function returned.
    pub status: tfcrt_status,
    /// For people: UTF-8 that ends with a NUL, and is cut short if need be.
    pub message: [c_char; TFCRT_MESSAGE_BYTES],
}

pub(crate) type Outcome<T = ()> = Result<T, tfcrt_error>;

impl Refusal for tfcrt_error {
    #[cold]
    fn of(kind: ErrorKind, message: fmt::Arguments) -> Self {
        let status = match kind {
            ErrorKind::Storage => TFCRT_BAD_ARGUMENT,
            ErrorKind::Type => TFCRT_BAD_TYPE,
            ErrorKind::Shape | ErrorKind::Axis => TFCRT_BAD_SHAPE,
            ErrorKind::Guard => TFCRT_GUARD_FAILED,
            ErrorKind::Check => TFCRT_CHECK_FAILED,
            ErrorKind::Extension => TFCRT_EXTENSION_FAILED,
            ErrorKind::Format => TFCRT_BAD_FORMAT,
            ErrorKind::Io => TFCRT_IO_FAILED,
            ErrorKind::OutOfMemory => TFCRT_OUT_OF_MEMORY,
            ErrorKind::Unsupported => TFCRT_UNSUPPORTED,
            _ => TFCRT_INTERNAL_ERROR,
        };
        let mut error = Self { status, message: [0; _] };
        // Writing fails only once the room is used up.
        let _ = Room(&mut error.message[..TFCRT_MESSAGE_BYTES - 1]).write_fmt(message);
        error
    }
}

impl From<Error> for tfcrt_error {
    fn from(error: Error) -> Self {
        Self::of(error.kind(), format_args!("{error}"))
    }
}

/// What is left of a message's buffer.
struct Room<'a>(&'a mut [c_char]);

impl Write for Room<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fitting = &text[..text.floor_char_boundary(self.0.len())];
        let slots = self.0.split_off_mut(..fitting.len()).unwrap_or_default();
        slots.iter_mut().zip(fitting.bytes()).for_each(|(slot, byte)| *slot = byte as c_char);
        if fitting.len() == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// The error with the status [`TFCRT_BAD_ARGUMENT`].
pub(crate) fn bad_argument(why: fmt::Arguments) -> tfcrt_error {
    tfcrt_error::of(ErrorKind::Storage, why)
}

/// Does the `work` of an exported function, and lets no panic out.
///
/// # Safety
/// `error` must be null or valid for a write.
pub(crate) unsafe fn report(
    error: *mut tfcrt_error,
    work: impl FnOnce() -> Outcome,
) -> tfcrt_status {
    let fail = |failure: tfcrt_error| {
        let status = failure.status;
        if !error.is_null() {
            // SAFETY: the caller vouches for a pointer that is not null.
            unsafe { error.write(failure) };
        }
        status
    };
    catch_unwind(AssertUnwindSafe(|| work().map_or_else(fail, |()| TFCRT_OK))).unwrap_or_else(
        |panic| {
            let owned = || panic.downcast_ref::<String>().map(String::as_str);
            let message = panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or_default();
            fail(tfcrt_error::of(
                ErrorKind::Internal,
                format_args!("the runtime panicked: {message}"),
            ))
        },
    )
}

/// Refuses a `pointer` to `len` items, which a message calls `what`, if it cannot be one.
pub(crate) fn check_pointer<T>(pointer: *const T, len: usize, what: impl fmt::Display) -> Outcome {
    let end = len.checked_mul(size_of::<T>()).and_then(|bytes| pointer.addr().checked_add(bytes));
    let fault = match end {
        _ if len == 0 => return Ok(()),
        _ if pointer.is_null() => "is NULL",
        _ if !pointer.is_aligned() => "is misaligned",
        Some(end) if isize::try_from(end - pointer.addr()).is_ok() => return Ok(()),
        _ => "is longer than memory",
    };
    Err(bad_argument(format_args!("{what} {fault}")))
}

/// The `len` items at `pointer`, which a message calls `what`.
///
/// # Safety
/// Unless `pointer` is null, they must be there, and nothing may write them during `'a`.
pub(crate) unsafe fn array<'a, T>(
    pointer: *const T,
    len: usize,
    what: impl fmt::Display,
) -> Outcome<&'a [T]> {
    check_pointer(pointer, len, what)?;
    // SAFETY: the pointer is aligned and not null, and the caller vouches for the items.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(pointer, len) } })
}
