//! Register tiles: the innermost loop of a matrix product, for each instruction set from one source.
//!
//! Cranelift has only 128-bit vectors, so generated code calls these for the multiply-adds and does
//! all blocking, packing and fusion itself. A tile adds its products in order of depth.

use std::marker::PhantomData;

use bytemuck::{Pod, cast};
use pulp::{MemMask, Simd, WithSimd};

use crate::abi::{MAX_TILE_ROWS, MAX_TILE_VECTORS, TILE_DTYPES, Tile, TileArgs, max_tile_rows};
use crate::cpu::Isa;

/// The tiles of one instruction set, in the order of [`crate::abi::tile_index`].
pub(crate) type Table = [Option<Tile>; TILE_DTYPES.len() * MAX_TILE_VECTORS * MAX_TILE_ROWS];

/// The tiles for `isa`, if the host can run them.
pub(crate) fn table(isa: Isa) -> Option<&'static Table> {
    match isa {
        _ if !isa.is_available() => None,
        Isa::Portable => Some(const { &tiles::<pulp::Scalar128b>() }),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => Some(const { &tiles::<pulp::x86::V3>() }),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => Some(const { &tiles::<pulp::x86::V4>() }),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => Some(const { &tiles::<pulp::aarch64::Neon>() }),
        _ => None,
    }
}

/// The `pulp` token of an [`Isa`].
trait Level: Simd {
    const ISA: Isa;

    /// # Safety
    /// The host must have the instruction set.
    unsafe fn assume() -> Self;
}

impl Level for pulp::Scalar128b {
    const ISA: Isa = Isa::Portable;

    unsafe fn assume() -> Self {
        Self
    }
}

macro_rules! level {
    ($arch:literal, $token:ty, $isa:ident) => {
        #[cfg(target_arch = $arch)]
        impl Level for $token {
            const ISA: Isa = Isa::$isa;

            unsafe fn assume() -> Self {
                // SAFETY: the caller vouches for the instruction set.
                unsafe { Self::new_unchecked() }
            }
        }
    };
}
level!("x86_64", pulp::x86::V3, Avx2);
level!("x86_64", pulp::x86::V4, Avx512);
level!("aarch64", pulp::aarch64::Neon, Neon);

/// `f32` or `f64`, with the vector operations that a tile needs.
trait Real: Pod {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// `a * b + c`
    fn mul_add<S: Level>(simd: S, abc: [Self::Vector<S>; 3]) -> Self::Vector<S>;
    /// `a + b * i`, for vectors of complex numbers.
    fn add_times_i<S: Level>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! real {
    ($real:ty, $vector:ident, $splat:ident, $add:ident, $mul:ident, $fma:ident, $pairs:ident, $swap:ident) => {
        impl Real for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn add<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn mul_add<S: Level>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                if S::ISA.has_fma() { simd.$fma(a, b, c) } else { simd.$add(simd.$mul(a, b), c) }
            }

            #[inline(always)]
            fn add_times_i<S: Level>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                let signs = simd.$pairs(num_complex::Complex::new(-1.0, 1.0));
                <Self as Real>::mul_add(simd, [cast(simd.$swap(cast(b))), cast(signs), a])
            }
        }
    };
}
real!(f32, f32s, splat_f32s, add_f32s, mul_f32s, mul_add_f32s, splat_c32s, swap_re_im_c32s);
real!(f64, f64s, splat_f64s, add_f64s, mul_f64s, mul_add_f64s, splat_c64s, swap_re_im_c64s);

const fn tiles<S: Level>() -> Table {
    let mut table: Table = [None; _];
    let mut next = 0;
    macro_rules! add {
        ($real:ty, $complex:literal) => {
            add!($real, $complex, [1 2 3 4]);
        };
        ($real:ty, $complex:literal, [$($vectors:literal)*]) => {
            $(add!($real, $complex, $vectors, [1 2 3 4 5 6 7 8]);)*
        };
        ($real:ty, $complex:literal, $vectors:literal, [$($rows:literal)*]) => {$(
            if $rows <= max_tile_rows(S::ISA.registers(), $complex, $vectors) {
                table[next] = Some(tile::<S, $real, $complex, $rows, $vectors> as Tile);
            }
            next += 1;
        )*};
    }
    add!(f32, false);
    add!(f64, false);
    add!(f32, true);
    add!(f64, true);
    assert!(next == table.len());
    table
}

/// # Safety
/// The host must have the instruction set, every element that `args` describes must be valid to
/// read, and those of `c` valid to write.
unsafe extern "C" fn tile<
    S: Level,
    R: Real,
    const COMPLEX: bool,
    const M: usize,
    const N: usize,
>(
    args: *mut TileArgs,
) {
    // SAFETY: the caller passes valid arguments, on a host with the instruction set.
    let (simd, args) = unsafe { (S::assume(), &mut *args) };
    args.ahead =
        Simd::vectorize(simd, Product::<S, R, COMPLEX, M, N> { simd, args, real: PhantomData });
}

/// One call of a tile of `M` rows and `N` vectors. Only [`tile`] makes one, so `args` is valid.
struct Product<'a, S, R, const COMPLEX: bool, const M: usize, const N: usize> {
    simd: S,
    args: &'a TileArgs,
    real: PhantomData<R>,
}

impl<S: Level, R: Real, const COMPLEX: bool, const M: usize, const N: usize> WithSimd
    for Product<'_, S, R, COMPLEX, M, N>
{
    type Output = *const *const u8;

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) -> Self::Output {
        let bytes = self.args.columns * Self::ELEMENT - (N - 1) * Self::VECTOR_BYTES;
        if bytes == Self::VECTOR_BYTES {
            self.run(Last::Overlapping(0))
        } else if N > 1 && S::ISA != Isa::Avx512 {
            self.run(Last::Overlapping(Self::VECTOR_BYTES - bytes))
        } else {
            // `MemMask::new` asks for the processor's own masked moves.
            let mask = self.simd.mask_between_m32s(0, bytes as u32 / 4).mask();
            self.run(Last::Masked(MemMask::new(mask), bytes))
        }
    }
}

/// How the last vector of a row stays within its columns.
#[derive(Clone, Copy)]
enum Last<S: Simd> {
    /// It starts this many bytes early, and so repeats columns of the vector before it.
    Overlapping(usize),
    /// Only its first bytes are used.
    Masked(MemMask<S::m32s>, usize),
}

impl<S: Level, R: Real, const COMPLEX: bool, const M: usize, const N: usize>
    Product<'_, S, R, COMPLEX, M, N>
{
    const VECTOR_BYTES: usize = size_of::<R::Vector<S>>();
    const ELEMENT: usize = size_of::<R>() * if COMPLEX { 2 } else { 1 };

    /// Gives what is left of the list to fetch ahead.
    #[inline(always)]
    fn run(&self, last: Last<S>) -> *const *const u8 {
        let (simd, args) = (self.simd, self.args);
        // SAFETY: each row table has an entry for each of the `M` rows.
        let (a_rows, c_rows) =
            unsafe { (*args.a_rows.cast::<[isize; M]>(), &*args.c_rows.cast::<[isize; M]>()) };
        for &row in c_rows {
            for j in 0..N {
                prefetch(args.c.wrapping_offset(row).wrapping_add(j * Self::VECTOR_BYTES));
            }
        }

        // The sums of `b` times the real parts of `a`, and times its imaginary parts.
        let zero: R::Vector<S> = bytemuck::Zeroable::zeroed();
        let (mut by_real, mut by_imaginary) = ([[zero; N]; M], [[zero; N]; M]);
        let (mut k, mut ahead) = (0, args.ahead);
        while k < args.depth {
            let mut end = args.depth;
            if ahead != args.ahead_end {
                // SAFETY: the list has an entry here.
                prefetch(unsafe { *ahead });
                (ahead, end) = (ahead.wrapping_add(1), end.min(k + args.ahead_spacing));
            }
            loop {
                // SAFETY: each depth table has `depth` entries.
                let (a_offset, b_offset) = unsafe { (*args.a_depth.add(k), *args.b_depth.add(k)) };
                // SAFETY: this is row `k` of `b`.
                let b = unsafe { self.load(args.b.wrapping_offset(b_offset), last) };
                let column = args.a.wrapping_offset(a_offset);
                for i in 0..M {
                    let a = column.wrapping_offset(a_rows[i]).cast::<R>();
                    // SAFETY: this is element `[i, k]` of `a`.
                    self.add_products(&mut by_real[i], unsafe { *a }, &b);
                    if COMPLEX {
                        // SAFETY: this is the second half of the same element.
                        self.add_products(&mut by_imaginary[i], unsafe { *a.add(1) }, &b);
                    }
                }
                k += 1;
                if k >= end {
                    break;
                }
            }
        }

        let (c, accumulate) = (args.c, args.accumulate != 0);
        for i in 0..M {
            let (row, mut sums) = (c.wrapping_offset(c_rows[i]), by_real[i]);
            if COMPLEX {
                for j in 0..N {
                    sums[j] = R::add_times_i(simd, sums[j], by_imaginary[i][j]);
                }
            }
            if accumulate {
                // SAFETY: this is row `i` of `c`.
                let earlier = unsafe { self.load(row, last) };
                for j in 0..N {
                    sums[j] = R::add(simd, earlier[j], sums[j]);
                }
            }
            // SAFETY: this is row `i` of `c`, which may be written.
            unsafe { self.store(row, last, sums) };
        }
        ahead
    }

    #[inline(always)]
    fn add_products(&self, sums: &mut [R::Vector<S>; N], a: R, b: &[R::Vector<S>; N]) {
        let a = R::splat(self.simd, a);
        for j in 0..N {
            sums[j] = R::mul_add(self.simd, [a, b[j], sums[j]]);
        }
    }

    /// The bytes from the start of a row to its vector `j`.
    #[inline(always)]
    fn start(j: usize, last: Last<S>) -> usize {
        match last {
            Last::Overlapping(early) if j == N - 1 => j * Self::VECTOR_BYTES - early,
            _ => j * Self::VECTOR_BYTES,
        }
    }

    /// # Safety
    /// `row` must point to `columns` readable elements, and `last` must keep within them.
    #[inline(always)]
    unsafe fn load(&self, row: *const u8, last: Last<S>) -> [R::Vector<S>; N] {
        let mut vectors = [bytemuck::Zeroable::zeroed(); N];
        for (j, vector) in vectors.iter_mut().enumerate() {
            let at = row.wrapping_add(Self::start(j, last));
            *vector = match last {
                Last::Masked(mask, _) if j == N - 1 => {
                    // SAFETY: the mask leaves only lanes within the row.
                    cast(unsafe { self.simd.mask_load_ptr_u32s(mask, at.cast()) })
                }
                // SAFETY: the whole vector is within the row.
                _ => unsafe { at.cast::<R::Vector<S>>().read_unaligned() },
            };
        }
        vectors
    }

    /// # Safety
    /// As for [`load`](Self::load), and the row must be writable.
    #[inline(always)]
    unsafe fn store(&self, row: *mut u8, last: Last<S>, vectors: [R::Vector<S>; N]) {
        for (j, vector) in vectors.into_iter().enumerate() {
            let at = row.wrapping_add(Self::start(j, last));
            match last {
                // SAFETY: the mask leaves only lanes within the row.
                Last::Masked(mask, _) if j == N - 1 && S::ISA == Isa::Avx512 => unsafe {
                    self.simd.mask_store_ptr_u32s(mask, at.cast(), cast(vector))
                },
                // Other masked stores are emulated, on AMD's processors in microcode.
                Last::Masked(_, bytes) if j == N - 1 => {
                    let (from, mut done) = ((&raw const vector).cast::<u8>(), 0);
                    for piece in [16, 8, 4] {
                        if piece >= Self::ELEMENT && bytes & piece != 0 {
                            // SAFETY: the pieces add up to the part of the vector within the row.
                            unsafe { at.add(done).copy_from_nonoverlapping(from.add(done), piece) };
                            done += piece;
                        }
                    }
                }
                // SAFETY: the whole vector is within the row.
                _ => unsafe { at.cast::<R::Vector<S>>().write_unaligned(vector) },
            }
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

#[cfg(test)]
mod tests {
    use num_complex::Complex;

    use super::*;
    use crate::abi::tile_index;
    use crate::{DType, Scalar, Tensor};

    fn complex(scalar: Scalar) -> Complex<f64> {
        crate::Element::from_scalar(scalar)
    }

    fn random(rng: &mut fastrand::Rng, dtype: DType, shape: [usize; 2]) -> Tensor {
        let mut part = || f64::from(rng.i8(-4..5));
        let values =
            (0..shape[0] * shape[1]).map(|_| Scalar::Complex(Complex::new(part(), part())));
        Tensor::from_scalars(dtype, shape, values).unwrap()
    }

    fn check(tile: Tile, dtype: DType, [rows, columns, depth]: [usize; 3], accumulate: bool) {
        let rng = &mut fastrand::Rng::with_seed(columns as u64);
        let (a, b) = (random(rng, dtype, [depth, rows]), random(rng, dtype, [depth, columns]));
        // The extra column of `c` must stay as it is.
        let mut c = random(rng, dtype, [rows, columns + 1]);
        let at = |tensor: &Tensor, i, j| complex(tensor.get(&[i, j]).unwrap());
        let expected = Tensor::from_fn([rows, columns + 1], |index| match *index {
            [i, j] if j < columns => {
                let sum: Complex<f64> = (0..depth).map(|k| at(&a, k, i) * at(&b, k, j)).sum();
                if accumulate { sum + at(&c, i, j) } else { sum }
            }
            _ => at(&c, index[0], columns),
        });

        let table = |count: usize, stride: usize| -> Vec<isize> {
            (0..count).map(|index| (index * stride * dtype.size()) as isize).collect()
        };
        let tables =
            [table(rows, 1), table(depth, rows), table(depth, columns), table(rows, columns + 1)];
        let list = [std::ptr::null(); 2];
        let mut args = TileArgs {
            a: a.as_ptr(),
            a_rows: tables[0].as_ptr(),
            a_depth: tables[1].as_ptr(),
            b: b.as_ptr(),
            b_depth: tables[2].as_ptr(),
            c: c.as_mut_ptr().unwrap(),
            c_rows: tables[3].as_ptr(),
            depth,
            columns,
            accumulate: accumulate.into(),
            ahead: list.as_ptr(),
            ahead_end: list.as_ptr_range().end,
            ahead_spacing: 1,
        };
        // SAFETY: the tile is one that the host can run, and the tables describe the tensors.
        unsafe { tile(&mut args) };
        assert_eq!(args.ahead, list[depth.min(2)..].as_ptr());
        let actual: Vec<_> = c.scalars().map(complex).collect();
        let expected = expected.unwrap().to_vec::<Complex<f64>>().unwrap();
        assert_eq!(actual, expected, "{dtype} {rows}x{columns}x{depth}");
    }

    #[test]
    fn every_tile_multiplies_and_touches_only_its_columns() {
        for isa in Isa::ALL.into_iter().filter(|isa| isa.is_available()) {
            for dtype in TILE_DTYPES {
                for vectors in 1..=MAX_TILE_VECTORS {
                    for rows in 1..=max_tile_rows(isa.registers(), dtype.is_complex(), vectors) {
                        let index = tile_index(dtype, vectors, rows).unwrap();
                        let tile = table(isa).unwrap()[index].unwrap();
                        let full = vectors * isa.lanes(dtype);
                        check(tile, dtype, [rows, full, 3], true);
                        for short in 1..isa.lanes(dtype) {
                            check(tile, dtype, [rows, full - short, 2], (rows + short) % 2 == 0);
                        }
                        check(tile, dtype, [rows, full, 0], false);
                    }
                }
            }
        }
    }
}
