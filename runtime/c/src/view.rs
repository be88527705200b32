//! A caller's DLPack tensor, and the checks on it. None of them allocates.

use std::fmt;
use std::ops::Range;

use tfc_runtime::storage::Access;
use tfc_runtime::{DType, Error, ErrorKind, Port, Refusal, Tensor};

use crate::dlpack::{TFCRT_CPU, tfcrt_dtype, tfcrt_tensor};
use crate::error::{Outcome, array, bad_argument, tfcrt_error};

/// What a message calls a tensor: `input` or `result`, and its position.
#[derive(Clone, Copy)]
pub(crate) struct Name(pub &'static str, pub usize);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}

/// The tensors of one argument, each with a dtype that the runtime has and a well-formed shape.
#[derive(Clone, Copy)]
pub(crate) struct Views<'a> {
    role: &'static str,
    tensors: &'a [tfcrt_tensor],
}

impl<'a> Views<'a> {
    /// # Safety
    /// Unless null, `tensors` must point to `count` of them, and their `shape` and `strides` to
    /// `ndim` numbers. None of these may be written during `'a`.
    pub unsafe fn new(
        role: &'static str,
        tensors: *const tfcrt_tensor,
        count: usize,
    ) -> Outcome<Self> {
        // SAFETY: the caller vouches for the array.
        let tensors = unsafe { array(tensors, count, format_args!("the array of {role}s")) }?;
        for (position, tensor) in tensors.iter().enumerate() {
            // SAFETY: the caller vouches for its arrays.
            unsafe { View::new(Name(role, position), tensor) }?;
        }
        Ok(Self { role, tensors })
    }

    pub fn len(self) -> usize {
        self.tensors.len()
    }

    pub fn get(self, position: usize) -> View<'a> {
        // SAFETY: as when `new` did the same.
        let view = unsafe { View::new(Name(self.role, position), &self.tensors[position]) };
        view.unwrap_or_else(|_| unreachable!("each tensor was checked"))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = View<'a>> + Clone {
        (0..self.len()).map(move |position| self.get(position))
    }

    /// The dtype and the shape of each.
    pub fn types(self) -> impl ExactSizeIterator<Item = (DType, &'a [usize])> + Clone {
        self.iter().map(|view| (view.dtype, view.shape))
    }
}

/// One of some [`Views`]. Where its elements are has not been checked.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub name: Name,
    pub dtype: DType,
    pub shape: &'a [usize],
    strides: Option<&'a [isize]>,
    tensor: &'a tfcrt_tensor,
}

impl<'a> View<'a> {
    /// # Safety
    /// As for [`Views::new`].
    #[inline]
    unsafe fn new(name: Name, tensor: &'a tfcrt_tensor) -> Outcome<Self> {
        let known = DType::ALL.into_iter().find(|&dtype| tfcrt_dtype::of(dtype) == tensor.dtype);
        let Some(dtype) = known else {
            let tfcrt_dtype { code, bits, lanes } = tensor.dtype;
            let why =
                format_args!("{name}: no dtype has code {code}, {bits} bits and {lanes} lanes");
            return Err(tfcrt_error::of(ErrorKind::Type, why));
        };
        let Ok(rank) = usize::try_from(tensor.ndim) else {
            return Err(bad_argument(format_args!("{name} has {} axes", tensor.ndim)));
        };
        // SAFETY: the caller vouches for both arrays, and the runtime's words have 64 bits.
        let (shape, strides): (&[usize], _) = unsafe {
            let strides = (!tensor.strides.is_null())
                .then(|| array(tensor.strides.cast(), rank, format_args!("`strides` of {name}")));
            (
                array(tensor.shape.cast(), rank, format_args!("`shape` of {name}"))?,
                strides.transpose()?,
            )
        };
        if let Some(axis) = shape.iter().position(|extent| extent.cast_signed() < 0) {
            let extent = shape[axis].cast_signed();
            return Err(bad_argument(format_args!("axis {axis} of {name} is {extent}")));
        }
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &n| bytes.checked_mul(n.max(1)));
        if bytes.is_none_or(|bytes| bytes.cast_signed() < 0) {
            return Err(bad_argument(format_args!("{name}, {dtype}{shape:?}, is too large")));
        }
        Ok(Self { name, dtype, shape, strides, tensor })
    }

    /// The address of the element whose indices are all 0. Without elements, any that is aligned.
    pub fn first(self) -> *mut u8 {
        match self.is_empty() {
            true => std::ptr::without_provenance_mut(self.dtype.size()),
            false => self.tensor.data.cast::<u8>().wrapping_add(self.tensor.byte_offset as usize),
        }
    }

    fn is_empty(self) -> bool {
        self.shape.contains(&0)
    }

    /// The extent and the stride of each axis, innermost first.
    fn axes(self) -> impl Iterator<Item = (usize, isize)> + Clone {
        self.shape.iter().enumerate().rev().scan(1, move |dense: &mut isize, (axis, &extent)| {
            let stride = self.strides.map_or(*dense, |strides| strides[axis]);
            *dense *= extent as isize;
            Some((extent, stride))
        })
    }

    /// The addresses from its lowest byte to its highest, if it can lie in this process's memory.
    pub fn bytes(self) -> Outcome<Range<usize>> {
        let (name, tfcrt_tensor { data, device, byte_offset, .. }) = (self.name, self.tensor);
        if device.device_type != TFCRT_CPU {
            let why =
                format_args!("{name} is on a device of type {}, not the CPU", device.device_type);
            return Err(tfcrt_error::of(ErrorKind::Unsupported, why));
        }
        if self.is_empty() {
            return Ok(0..0);
        }
        let (size, alignment) = (self.dtype.size() as i128, self.dtype.real().size());
        if data.is_null() {
            return Err(bad_argument(format_args!("`data` of {name} is NULL")));
        }
        if !self.first().addr().is_multiple_of(alignment) {
            return Err(bad_argument(format_args!("{name} is not aligned to {alignment} bytes")));
        }
        let first = data.addr() as i128 + i128::from(*byte_offset);
        let (mut low, mut high) = (first, first + size);
        for (extent, stride) in self.axes() {
            // The tensor's bytes fit in 63 bits, so these sum to less than 2^127.
            let reach = (extent as i128 - 1) * size * stride as i128;
            (low, high) = (low + reach.min(0), high + reach.max(0));
        }
        match (usize::try_from(low), usize::try_from(high)) {
            (Ok(low @ 1..), Ok(high)) if isize::try_from(high - low).is_ok() => Ok(low..high),
            _ => {
                Err(bad_argument(format_args!("the strides or the offset of {name} leave memory")))
            }
        }
    }

    /// Refuses strides other than those of `port`, which has its rank.
    pub fn check_strides(self, port: &Port) -> Outcome {
        let wanted = View { strides: port.strides(), ..self }.axes();
        let agrees = |((extent, given), (_, wanted))| extent == 1 || given == wanted;
        if self.is_empty() || self.axes().zip(wanted).all(agrees) {
            return Ok(());
        }
        let [given, wanted] = [self.strides, port.strides()].map(|strides| {
            fmt::from_fn(move |f| match strides {
                Some(strides) => write!(f, "strides {strides:?}"),
                None => f.write_str("row-major strides"),
            })
        });
        Err(bad_argument(format_args!("{} must have {wanted}, but has {given}", self.name)))
    }

    /// Refuses a bool that is neither 0 nor 1.
    ///
    /// # Safety
    /// Its elements must be readable.
    pub unsafe fn check_bools(self) -> Outcome {
        /// # Safety
        /// The bytes of this box must be readable.
        unsafe fn or(start: *const u8, shape: &[usize], strides: &[isize]) -> u8 {
            let (Some((&extent, shape)), Some((&stride, strides))) =
                (shape.split_first(), strides.split_first())
            else {
                // SAFETY: a box without axes is one byte.
                return unsafe { start.read() };
            };
            let steps = 0..if stride == 0 { 1 } else { extent as isize };
            // SAFETY: each of these boxes is part of the whole.
            steps.fold(0, |bits, i| bits | unsafe { or(start.offset(i * stride), shape, strides) })
        }

        if self.dtype != DType::Bool || self.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller vouches for the elements, which are side by side if row-major.
        let bits = unsafe {
            let dense = Self { strides: None, ..self };
            match self.strides.filter(|_| !self.axes().eq(dense.axes())) {
                Some(strides) => or(self.first(), self.shape, strides),
                None => std::slice::from_raw_parts(self.first(), self.shape.iter().product())
                    .iter()
                    .fold(0, |bits, byte| bits | byte),
            }
        };
        match bits {
            0 | 1 => Ok(()),
            _ => Err(bad_argument(format_args!("{} holds a bool that is not 0 or 1", self.name))),
        }
    }

    /// A tensor on the same memory.
    ///
    /// # Safety
    /// Its elements must be readable, and stay as they are, for as long as the tensor lives.
    pub unsafe fn lend(self) -> Outcome<Tensor> {
        self.bytes()?;
        let mut strides: Vec<isize> = self.axes().map(|(_, stride)| stride).collect();
        strides.reverse();
        // SAFETY: the caller vouches for the elements, which a read-only tensor never writes.
        let tensor = unsafe {
            Tensor::from_raw_parts(
                self.first(),
                self.dtype,
                self.shape,
                &strides,
                Access::ReadOnly,
                || (),
            )
        };
        tensor.map_err(|error| bad_argument(format_args!("{}: {}", self.name, Error::from(error))))
    }
}
