//! Views with another layout or dtype.

use tfc_runtime::storage::{Reason, View};
use tfc_runtime::{Complex, DType, Error, ErrorKind, Tensor};

use super::refused;
use crate::{assert_refused, iota};

#[test]
fn extreme_sizes_strides_and_offsets_are_refused_without_overflow() {
    let tensor = iota(DType::C128, &[4]);
    let sizes = [0, 1, 2, 1 << 31, isize::MAX as usize, usize::MAX];
    let strides = [isize::MIN, -1, 0, 1, isize::MAX];
    let axes = || sizes.into_iter().flat_map(|size| strides.map(|stride| (size, stride)));
    for ((m, s), (n, t)) in axes().flat_map(|a| axes().map(move |b| (a, b))) {
        let view = View::new(DType::C128, [m, n]).with_strides([s, t]);
        assert!(tensor.view(&view.clone().with_offset(usize::MAX - 15)).is_err());
        // The first element is the second of four, so there is one before it and two after.
        let reaches = [(m, s), (n, t)].map(|(size, stride)| (size as i128 - 1) * stride as i128);
        let stays = reaches.iter().all(|reach| (-1..=1).contains(reach)) && reaches != [-1, -1];
        let count = m.max(1) as u128 * n.max(1) as u128;
        let valid = count <= isize::MAX as u128 && (m == 0 || n == 0 || stays);
        match tensor.view(&view.clone().with_offset(16)) {
            Ok(viewed) => {
                assert!(valid, "{view}");
                let corner =
                    viewed.step_by(0, -1).unwrap().step_by(1, -1).unwrap().scalars().next();
                let position = (m > 0 && n > 0).then(|| (1 + reaches[0] + reaches[1]) as usize);
                assert_eq!(corner, position.map(|at| tensor.get(&[at]).unwrap()), "{view}");
            }
            Err(error) => assert!(!valid, "{error}"),
        }
    }
}

#[test]
fn a_refusal_names_the_view_and_becomes_an_error() {
    let tensor = iota(DType::F32, &[4]);
    let viewed = |view: View| tensor.view(&view).map_err(Error::from);
    let reversed = View::new(DType::F32, [3]).with_strides([-1]).with_offset(4);
    let message =
        "cannot view f32[3] with strides [-1] at byte 4: it spans bytes -4..8, but there are 16";
    assert_refused(viewed(reversed), ErrorKind::Shape, message);
    let misaligned = View::new(DType::F64, []).with_offset(4);
    assert_refused(viewed(misaligned), ErrorKind::Storage, "not a multiple of 8");
    assert_refused(viewed(View::new(DType::Bool, [16])), ErrorKind::Type, "byte 6 is 128");
}

#[test]
fn complex_numbers_are_real_pairs_and_back() {
    let element = |i: &[usize]| Complex::new(i[0] as f64, 10.0 + i[1] as f64);
    let numbers = Tensor::from_fn([2, 3], element).unwrap();
    let strided = numbers.permute([1, 0]).unwrap().step_by(0, -2).unwrap();
    let pairs = strided.view_as_real().unwrap();
    assert_eq!((pairs.shape(), pairs.as_ptr()), (&[2, 2, 2][..], strided.as_ptr()));
    assert_eq!(pairs.to_vec::<f64>().unwrap(), [0.0, 12.0, 1.0, 12.0, 0.0, 10.0, 1.0, 10.0]);

    for source in [strided, iota(DType::C64, &[]), iota(DType::C64, &[0, 3])] {
        let back = source.view_as_real().unwrap().view_as_complex().unwrap();
        assert!(back.identical(&source) && back.as_ptr() == source.as_ptr());
    }
}

#[test]
fn only_adjacent_floats_are_complex_numbers() {
    let shifted = iota(DType::F32, &[2, 4]).slice(1, 1..3).unwrap().view_as_complex().unwrap();
    assert_eq!(
        shifted.to_vec::<Complex<f32>>().unwrap(),
        [(1.0, 2.0), (5.0, 6.0)].map(|(re, im)| Complex::new(re, im))
    );

    let wide = iota(DType::F32, &[2, 3]);
    refused(wide.view_as_real(), Reason::Type, "not complex");
    refused(wide.view_as_complex(), Reason::Shape, "must have size 2");
    refused(wide.slice(1, ..2).unwrap().view_as_complex(), Reason::Shape, "the others even");
    refused(wide.permute([1, 0]).unwrap().view_as_complex(), Reason::Shape, "must be 1");
    refused(iota(DType::F16, &[2]).view_as_complex(), Reason::Type, "only f32 and f64");
}
