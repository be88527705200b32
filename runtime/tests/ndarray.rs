//! Conversions from and to `ndarray`: the same elements, and the same memory where that can be.

use ndarray::{Array, Array3, ArrayD, ShapeBuilder, arr0, array, s};
use tfc_runtime::{Complex, DType, ErrorKind, Tensor};

/// Arrays that own their memory, in every kind of layout.
fn arrays() -> Vec<ArrayD<i32>> {
    let ramp = || Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    vec![
        ramp().into_dyn(),
        Array3::from_shape_vec((2, 3, 4).f(), (0..24).collect()).unwrap().into_dyn(),
        ramp().permuted_axes([1, 2, 0]).into_dyn(),
        ramp().slice_move(s![1.., ..;-1, 1..;2]).into_dyn(),
        ramp().slice_move(s![..;-1, 2, ..;-3]).into_dyn(),
        ramp().slice_move(s![..;-1, 3.., ..]).into_dyn(),
        arr0(7).into_dyn(),
    ]
}

#[test]
fn an_owned_array_hands_over_its_memory_and_a_view_borrows_it_back() {
    for (array, expected) in arrays().into_iter().zip(arrays()) {
        let address = array.as_ptr();
        let tensor = Tensor::from(array);
        assert_eq!(tensor.shape(), expected.shape());
        assert_eq!(tensor.to_vec::<i32>().unwrap(), Vec::from_iter(expected.iter().copied()));
        let view = tensor.as_array::<i32>().unwrap();
        assert_eq!(view, expected);
        if !expected.is_empty() {
            assert_eq!((tensor.as_ptr().cast(), view.as_ptr()), (address, address));
        }
    }
}

#[test]
fn a_borrowed_array_is_copied_row_major() {
    for array in arrays() {
        let tensor = Tensor::try_from(array.view()).unwrap();
        assert!(tensor.is_contiguous());
        assert_eq!(tensor, Tensor::from(array));
    }
    let row = array![true, false];
    let repeated = Tensor::try_from(row.broadcast((2, 2)).unwrap()).unwrap();
    assert_eq!(repeated.to_vec::<bool>().unwrap(), [true, false, true, false]);
}

#[test]
fn a_broadcast_tensor_is_viewed_without_being_expanded() {
    let z = Complex::new(1.0_f32, -2.0);
    let tensor = Tensor::scalar(z).broadcast_to([1 << 40, 3]).unwrap();
    let view = tensor.as_array::<Complex<f32>>().unwrap();
    assert_eq!((view.strides(), view[[1 << 39, 2]]), (&[0, 0][..], z));
}

#[test]
fn a_view_of_another_type_is_refused() {
    let tensor = Tensor::zeros(DType::F32, [2]).unwrap();
    assert_eq!(tensor.as_array::<f64>().unwrap_err().kind(), ErrorKind::Type);
}
