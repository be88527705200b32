//! MLIR modules as text. The file tests and the differential tests run them.

use tfc::{Binding, DType, Options, Program, Spec, Stage, Tensor, Value, jit};

fn module(source: &str) -> String {
    Program::parse(source, "f.tfc").unwrap().emit(Stage::Mlir).unwrap()
}

#[track_caller]
fn assert_has(module: &str, pieces: &[&str]) {
    pieces.iter().for_each(|piece| assert!(module.contains(piece), "no `{piece}` in\n{module}"));
}

#[test]
fn names_and_messages_stay_text() {
    let source = r#"func @"f\"}"(%"a b": u8["m\n"], %a_b: u8[n], %"\u{0}7\u{0}": u8[], %0: bool[]) {
        check %0 else "%1 \"é\"\n\u{0}1\u{0}"
        %layers.0.y = add %"a b", %a_b
        return %layers.0.y, %"\u{0}7\u{0}"
    }"#;
    let pieces = [
        r#"module attributes {tfc.name = "f\"}"}"#,
        r#"%a_b: tensor<?xi8> {tfc.name = "a b", tfc.type = "u8[\"m\\n\"]"}"#,
        r#"%a_b$1: tensor<?xi8> {tfc.name = "a_b", tfc.type = "u8[n]"}"#,
        r#"%_7_: tensor<i8> {tfc.name = "\007\00""#,
        r#""f.tfc:2:9: %1 \"\C3\A9\"\0A\001\00""#,
        "%n = tensor.dim %a_b$1",
        "%layers.0.y = linalg.generic",
    ];
    assert_has(&module(source), &pieces);
}

#[test]
fn a_captured_tensor_is_a_constant() {
    let weights = Binding::new("w", Tensor::from_vec(vec![0.1f32, -2.0], [2]).unwrap()).unwrap();
    let program = jit(move |x: Value| x.matmul(&weights)).lower(Spec::new(DType::F32, [3, 2]));
    let module = program.unwrap().emit(Stage::Mlir).unwrap();
    assert_has(&module, &["arith.constant dense<[0.1, -2.0]> : tensor<2xf32>"]);
    assert_eq!(module.matches("tfc.type").count(), 2, "{module}");
}

#[test]
fn a_memory_limit_slices_contractions() {
    let square = Spec::new(DType::F64, [64, 64]);
    let program = Program::einsum("ij,jk,ki->", &[square.clone(), square.clone(), square]).unwrap();
    assert!(!program.emit(Stage::Mlir).unwrap().contains("scf.for"));
    let limited = program.with_options(Options::new().memory_limit(8 << 10)).unwrap();
    assert_has(&limited.emit(Stage::Mlir).unwrap(), &["scf.for"]);
}
