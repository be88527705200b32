//! Constants, regions, tuples and sizes.

use tfc_ir::interp;
use tfc_runtime::ErrorKind;

use crate::{check, imported, main_of, tensors};

#[test]
fn constants_in_every_notation() {
    for (constant, expected) in [
        ("dense<[[1, -2], [255, 4]]> : tensor<2x2xi8>", "i8[2, 2] [[1, -2], [-1, 4]]"),
        ("dense<-1.5E+1> : tensor<2xbf16>", "bf16[2] -15"),
        ("dense<[0xFF800000, -0.0]> : tensor<2xf32>", "f32[2] [-inf, -0.0]"),
        ("dense<(1.0,-2.0)> : tensor<2xcomplex<f32>>", "c64[2] (1, -2)"),
        ("dense<> : tensor<3x0xf64>", "f64[3, 0] []"),
        (r#"dense<"0x0100FFFF"> : tensor<2xui16>"#, "u16[2] [1, 65535]"),
        (r#"dense<"0x010001"> : tensor<3xi1>"#, "bool[3] [true, false, true]"),
        (r#"dense<"0x06"> : tensor<3xi1>"#, "bool[3] [false, true, true]"),
    ] {
        check(&main_of("", &format!("%r = stablehlo.constant {constant}")), "", expected);
    }
}

#[test]
fn an_initial_value_that_changes_nothing_is_left_out() {
    let reduce = |initial| {
        let ops = format!(
            "%c = stablehlo.constant dense<{initial}> : tensor<i1>
             %r = stablehlo.reduce(%x init: %c) applies stablehlo.and across dimensions = [0]
                : (tensor<3xi1>, tensor<i1>) -> tensor<i1>"
        );
        let function = imported(&main_of("%x: tensor<3xi1>", &ops));
        function.producer(function.results()[0]).unwrap().op.name()
    };
    assert_eq!([reduce(true), reduce(false)], ["reduce", "min"]);
}

#[test]
fn a_case_out_of_range_takes_the_last_branch() {
    let source = main_of(
        "%i: tensor<i32>, %a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>",
        r#"%r = "stablehlo.case"(%i) ({ stablehlo.return %a : tensor<f32> },
             { stablehlo.return %b : tensor<f32> }, { stablehlo.return %c : tensor<f32> })
             : (tensor<i32>) -> tensor<f32>"#,
    );
    for (index, expected) in [(-1, 30), (0, 10), (1, 20), (2, 30), (3, 30)] {
        let inputs = format!("i32[] {index}, f32[] 10, f32[] 20, f32[] 30");
        check(&source, &inputs, &format!("f32[] {expected}"));
    }
}

#[test]
fn tuples_pass_through_branches_and_annotations() {
    let source = main_of(
        "%p: tensor<i1>, %a: tensor<f32>, %b: tensor<f32>",
        r#"%0 = stablehlo.custom_call @Sharding(%a) {mhlo.sharding = "{replicated}"}
             : (tensor<f32>) -> tensor<f32>
           %1:2 = stablehlo.optimization_barrier %0, %b : tensor<f32>, tensor<f32>
           %2 = "stablehlo.if"(%p) ({
             %t = stablehlo.tuple %1#0, %1#1 : tuple<tensor<f32>, tensor<f32>>
             stablehlo.return %t : tuple<tensor<f32>, tensor<f32>>
           }, {
             %t = stablehlo.tuple %b, %a : tuple<tensor<f32>, tensor<f32>>
             stablehlo.return %t : tuple<tensor<f32>, tensor<f32>>
           }) : (tensor<i1>) -> tuple<tensor<f32>, tensor<f32>>
           %r = stablehlo.get_tuple_element %2[1] : (tuple<tensor<f32>, tensor<f32>>) -> tensor<f32>"#,
    );
    check(&source, "bool[] true, f32[] 1, f32[] 2", "f32[] 2");
    check(&source, "bool[] false, f32[] 1, f32[] 2", "f32[] 1");
}

#[test]
fn a_size_divides_towards_zero() {
    let source = main_of(
        "%x: tensor<?xf32>",
        "%n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>
         %two = stablehlo.constant dense<2> : tensor<i32>
         %three = stablehlo.constant dense<3> : tensor<i32>
         %0 = stablehlo.subtract %n, %three : tensor<i32>
         %1 = stablehlo.divide %0, %two : tensor<i32>
         %2 = stablehlo.add %1, %two : tensor<i32>
         %3 = stablehlo.reshape %2 : (tensor<i32>) -> tensor<1xi32>
         %r = stablehlo.dynamic_iota %3, dim = 0 : (tensor<1xi32>) -> tensor<?xi8>",
    );
    check(&source, "f32[0] []", "i8[1] [0]");
    check(&source, "f32[2] 0", "i8[2] [0, 1]");
    check(&source, "f32[6] 0", "i8[3] [0, 1, 2]");
}

#[test]
fn a_declared_extent_is_a_guard() {
    let source =
        main_of("%x: tensor<?xi8>", "%r = stablehlo.convert %x : (tensor<?xi8>) -> tensor<2xi8>");
    check(&source, "i8[2] 1", "i8[2] 1");
    let error = interp::run(&imported(&source), &tensors("i8[3] 1")).unwrap_err();
    assert!(
        error.to_string().contains("axis 0 of the result is 3, but is declared as 2"),
        "{error}"
    );
}

#[test]
fn an_assertion_on_data_is_checked_as_the_program_runs() {
    let source = main_of(
        "%ok: tensor<i1>, %r: tensor<i32>",
        r#"stablehlo.custom_call @shape_assertion(%ok, %r) {error_message = "it is \22{0}\22."}
             : (tensor<i1>, tensor<i32>) -> ()"#,
    );
    check(&source, "bool[] true, i32[] 5", "i32[] 5");
    let error = interp::run(&imported(&source), &tensors("bool[] false, i32[] 5")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Check);
    assert_eq!(error.to_string(), "test.mlir:2:1: it is \"5\"");
}
