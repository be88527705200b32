//! What calls take from the pool and give back. The pool is the process's, so these run in turn.

use tfc::storage::{Access, Allocation, Group, View};
use tfc::{DType, Spec, Tensor, Value, jit, pool};

use crate::allocations;

const SIDE: usize = 256;
/// The size of a matrix, which is one of the pool's size classes.
const BYTES: usize = SIDE * SIDE * size_of::<f32>();

pub fn check() {
    strided_inputs_are_not_copied();
    each_result_returns_to_the_pool_on_its_own();
    the_pool_keeps_results_up_to_its_limit();
    a_call_writes_only_into_writable_memory();
}

fn matrix() -> Tensor {
    Tensor::from_fn([SIDE, SIDE], |i| (i[0] * SIDE + i[1]) as f32).unwrap()
}

/// The bytes that `work` takes from an empty pool and gives back.
fn borrowed(work: impl FnOnce()) -> usize {
    pool::clear();
    work();
    pool::stats().idle_bytes()
}

fn strided_inputs_are_not_copied() {
    let double = jit(|x: Value| x + x);
    let column_major = matrix().permute([1, 0]).unwrap();
    let sliced = matrix().slice(0, 3..).unwrap().slice(1, 1..200).unwrap();
    let reversed = matrix().step_by(0, -1).unwrap().step_by(1, -2).unwrap();
    for input in [column_major, sliced, reversed] {
        let (mut output, bytes) = (double.call(&input).unwrap(), input.len() * size_of::<f32>());
        let expected: Vec<_> = input.to_vec::<f32>().unwrap().iter().map(|x| x + x).collect();
        assert!(borrowed(|| double.call_into(&input, &mut output).unwrap()) < bytes / 4);
        assert_eq!(allocations(|| double.call_into(&input, &mut output).unwrap()), 0);
        assert_eq!(output.to_vec::<f32>().unwrap(), expected);

        // The same measure sees the copy that code for row-major inputs needs.
        let program = double.lower(Spec::new(DType::F32, input.shape())).unwrap();
        let row_major = program.compile().unwrap();
        assert!(borrowed(|| row_major.call_into(&[&input], &mut [&mut output]).unwrap()) >= bytes);
    }
}

fn each_result_returns_to_the_pool_on_its_own() {
    let input = matrix();
    let results = jit(|x: Value| vec![x + 1, x + 2, x + 3]).call(&input).unwrap();
    let addresses: Vec<_> = results.iter().map(Tensor::as_ptr).collect();
    let before = pool::stats();
    let mut group = Group::from_iter(results);
    assert_eq!(pool::stats(), before);
    assert!(group.iter().map(|(_, result)| result.as_ptr()).eq(addresses));

    let ids: Vec<_> = group.iter().map(|(id, _)| id).collect();
    assert_eq!(borrowed(|| drop(group.take(ids[0]))), BYTES);
    let kept = group.get(ids[2]).unwrap().clone();
    assert_eq!(borrowed(|| drop(group)), BYTES);
    assert_eq!(kept.as_slice::<f32>().unwrap()[..2], [3.0, 4.0]);
    assert_eq!(borrowed(|| drop(kept)), BYTES);
}

fn the_pool_keeps_results_up_to_its_limit() {
    let (negate, input, limit) = (jit(|x: Value| -x), matrix(), pool::stats().limit());
    let results: Vec<_> = (0..4).map(|_| negate.call(&input).unwrap()).collect();
    let live = pool::stats().live_bytes();
    pool::set_limit(BYTES * 5 / 2);
    assert_eq!(borrowed(|| drop(results)), 2 * BYTES);
    assert_eq!(pool::stats().live_bytes(), live - 4 * BYTES);

    let _reusing = negate.call(&input).unwrap();
    assert!((BYTES..2 * BYTES).contains(&pool::stats().idle_bytes()));
    pool::set_limit(limit);
}

fn a_call_writes_only_into_writable_memory() {
    let (negate, input) = (jit(|x: Value| -x), Tensor::from_vec(vec![1_i32, 2], [2]).unwrap());
    for (access, expected) in [(Access::Writable, [7, -1, -2]), (Access::ReadOnly, [7; 3])] {
        let mut buffer = [7_i32; 3];
        // SAFETY: `buffer` is left alone until the allocation's only view is dropped.
        let lent =
            unsafe { Allocation::from_raw_parts(buffer.as_mut_ptr().cast(), 12, access, || {}) };
        let view = View::new(DType::I32, [2]).with_offset(4);
        let mut output = Tensor::from_allocation(lent, &view).unwrap();
        negate.call_into(&input, &mut output).unwrap();
        assert_eq!(output.to_vec::<i32>().unwrap(), [-1, -2]);
        drop(output);
        assert_eq!(buffer, expected);
    }
}
