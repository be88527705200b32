//! Dynamic axes, sizes as arguments, and the guards that come with them.

use tfc::{Dim, ErrorKind, Tensor, Value, guard, jit};

use crate::{assert_says, ones, tensor};

#[test]
fn one_version_serves_every_extent_of_a_dynamic_axis() {
    let centre = jit(|x: Value| x - x.mean(0)).with_dynamic_axis("arg", 0, "n");
    assert_eq!(centre.call(tensor("f32[2] [1, 3]")).unwrap(), tensor("f32[2] [-1, 1]"));
    assert_eq!(centre.call(tensor("f32[1] [5]")).unwrap(), tensor("f32[1] [0]"));
    assert_eq!(centre.call(tensor("f32[0] []")).unwrap(), tensor("f32[0] []"));
    let reversed = tensor("f32[3] [1, 2, 6]").step_by(0, -1).unwrap();
    assert_eq!(centre.call(reversed).unwrap(), tensor("f32[3] [3, -1, -2]"));
    assert_eq!(centre.cache_stats().misses, 1);
}

#[test]
fn a_dynamic_axis_never_stretches() {
    let add = jit(|(a, b): (Value, Value)| a + b).with_dynamic_axis("arg0", -1, "n");
    assert_eq!(add.call((ones::<f64>([2]), ones::<f64>([2]))).unwrap(), tensor("f64[2] [2, 2]"));
    let refused = add.call((ones::<f64>([1]), ones::<f64>([2])));
    assert_eq!(refused.as_ref().unwrap_err().kind(), ErrorKind::Guard);
    assert_says(refused, "axis 0 of arg0 (f64[n]) is 1, axis 0 of arg1 (f64[2]) is 2");
}

#[test]
fn a_reshape_of_a_dynamic_axis_is_guarded() {
    let fold = jit(|x: Value| x.reshape([100, -1])).with_dynamic_axis("arg", 0, "n");
    assert_eq!(fold.call(ones::<u8>([2100])).unwrap().shape(), [100, 21]);
    assert_says(fold.call(ones::<u8>([2099])), "2099");

    let flatten = jit(|x: Value| x.reshape((x.dim(0), -1))).with_dynamic_axis("arg", 0, "n");
    let program = flatten.lower(ones::<u8>([2, 3, 4])).unwrap();
    assert_eq!(program.signature().outputs()[0].to_string(), "u8[n, 12]");
}

#[test]
fn the_largest_of_a_dynamic_axis_is_guarded() {
    let largest = jit(|x: Value| x.max(0)).with_dynamic_axis("arg", 0, "n");
    assert_eq!(largest.call(tensor("i32[2] [4, 9]")).unwrap(), Tensor::scalar(9));
    assert_says(largest.call(tensor("i32[0] []")), "max needs an element");
}

#[test]
fn a_guard_outlives_the_code_that_needed_it() {
    let double = jit(|(x, y): (Value, Value)| {
        guard::equal(x.dim(0), y.dim(0));
        guard::greater(x.dim(0), 1);
        2 * x
    });
    let dynamic =
        double.clone().with_dynamic_axis("arg0", 0, "n").with_dynamic_axis("arg1", 0, "m");
    for function in [double, dynamic] {
        let call = |n, m| function.call((ones::<f32>([n]), ones::<f32>([m])));
        assert_eq!(call(2, 2).unwrap(), tensor("f32[2] [2, 2]"));
        assert_says(call(4, 5), "its sides are 4 and 5");
        assert_says(call(1, 1), "its sides are 1 and 1");
    }
}

#[test]
fn a_size_is_an_argument_that_never_recompiles() {
    let ramp = jit(|(n, step): (Dim, Value)| Value::iota([n + 1], 0) * step - n);
    assert_eq!(ramp.call((2, 10)).unwrap(), tensor("i64[3] [-2, 8, 18]"));
    assert_eq!(ramp.call((0, 10)).unwrap(), tensor("i64[1] [0]"));
    assert_eq!(ramp.cache_stats().misses, 1);
    assert!(ramp.call((usize::MAX, 1)).is_err());
}

#[test]
fn a_dynamic_axis_must_exist() {
    let identity = jit(|x: Value| x);
    let call =
        |name, axis| identity.clone().with_dynamic_axis(name, axis, "n").call(ones::<u8>([2]));
    assert_says(call("x", 0), "no tensor among [arg] has that name");
    assert_says(call("arg", 1), "axis 1 of arg is marked dynamic, but it is u8[2]");
}
