//! Gradients of imported modules.

use tfc_frontend::autodiff::gradient;
use tfc_ir::{Function, interp};

use crate::judge::Tolerance;
use crate::{check, check_call, imported, main_of, tensors};

/// The value of `source`, and its gradient in every argument.
fn gradients(source: &str) -> Function {
    let function = imported(source);
    gradient(&function, &Vec::from_iter(0..function.params().len())).unwrap()
}

#[track_caller]
fn check_gradients(source: &str, inputs: &str, expected: &str) {
    check_call(&gradients(source), &tensors(inputs), &tensors(expected), Tolerance::Value);
}

#[test]
fn ops_on_the_bits_of_floats_have_slopes() {
    let module = |op| main_of("%x: tensor<f32>, %y: tensor<f32>, %z: tensor<f32>", op);
    let check =
        |op, expected| check_gradients(&module(op), "f32[] 1.1, f32[] 2, f32[] -2.2", expected);
    check(
        r#"%r = "stablehlo.fma"(%x, %y, %z) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>"#,
        "f32[] 0, f32[] 2, f32[] 1.1, f32[] 1",
    );
    check(
        "%r = stablehlo.reduce_precision %x, format = e5m2 : tensor<f32>",
        "f32[] 1, f32[] 1, f32[] 0, f32[] 0",
    );
    check(
        r#"%r = "chlo.next_after"(%y, %z) : (tensor<f32>, tensor<f32>) -> tensor<f32>"#,
        "f32[] 1.9999999, f32[] 0, f32[] 1, f32[] 0",
    );
}

#[test]
fn the_logistic_function_is_flat_far_from_zero() {
    let source = main_of("%x: tensor<f32>", "%r = stablehlo.logistic %x : tensor<f32>");
    check_gradients(&source, "f32[] -200", "f32[] 0, f32[] 0");
    check_gradients(&source, "f32[] 0", "f32[] 0.5, f32[] 0.25");
    check_gradients(&source, "f32[] 200", "f32[] 1, f32[] 0");
}

#[test]
fn a_combiner_may_use_an_op_that_has_a_rule() {
    let ops = r#"%r = "stablehlo.reduce"(%x, %z) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>):
          %c = "stablehlo.fma"(%b, %b, %a) : (tensor<f32>, tensor<f32>, tensor<f32>) -> tensor<f32>
          stablehlo.return %c : tensor<f32>
        }) {dimensions = array<i64: 0>} : (tensor<2xf32>, tensor<f32>) -> tensor<f32>"#;
    check(
        &main_of("%x: tensor<2xf32>, %z: tensor<f32>", ops),
        "f32[2] [2, 3], f32[] 1",
        "f32[] 14",
    );
}

/// Doubles `%y` once for each element of `%x` but one, and counts in `counter`.
fn doubling(counter: &str) -> String {
    let ops = "%size = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
        %n = stablehlo.convert %size : (tensor<i32>) -> tensor<INT>
        %zero = stablehlo.constant dense<0> : tensor<INT>
        %one = stablehlo.constant dense<1> : tensor<INT>
        %end, %r = stablehlo.while(%i = %zero, %c = %y) : tensor<INT>, tensor<f32>
        cond {
          %limit = stablehlo.subtract %n, %one : tensor<INT>
          %more = stablehlo.compare LT, %i, %limit, SIGNED : (tensor<INT>, tensor<INT>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %next = stablehlo.add %i, %one : tensor<INT>
          %twice = stablehlo.add %c, %c : tensor<f32>
          stablehlo.return %next, %twice : tensor<INT>, tensor<f32>
        }";
    main_of("%x: tensor<?xf32>, %y: tensor<f32>", &ops.replace("INT", counter))
}

#[test]
fn a_loop_may_count_to_a_size_in_a_narrow_integer() {
    let source = doubling("i32");
    check_gradients(&source, "f32[4] 0, f32[] 3", "f32[] 24, f32[4] 0, f32[] 8");
    check_gradients(&source, "f32[0] [], f32[] 3", "f32[] 3, f32[0] [], f32[] 1");
    let error =
        interp::run(&gradients(&doubling("i8")), &tensors("f32[200] 0, f32[] 3")).unwrap_err();
    assert!(error.to_string().contains("wraps in i8: 200 exceeds 127"), "{error}");
}
