//! `--grad`.

use tfc::{Tensor, npz};

use crate::{Sandbox, filled};

const LOSS: &str = r#"func @main(%a: f64[n, 3], %count: i32[], %bias: f64[3]) {
  %y = einsum "ij,j->" %a, %bias
  return %y
}"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("loss.tfc", LOSS);
    sandbox.save("a.npy", &filled(&[2, 3], 2.0));
    sandbox.save("count.npy", &Tensor::scalar(1_i32));
    sandbox.save("bias.npy", &filled(&[3], 5.0));
    sandbox
}

fn results(sandbox: &Sandbox, command: &str) -> Vec<Tensor> {
    sandbox.ok(&format!("{command} -o out.npz"));
    npz::read(sandbox.path("out.npz")).unwrap().into_iter().map(|(_, tensor)| tensor).collect()
}

#[test]
fn the_result_comes_first_and_then_the_gradients_as_listed() {
    let sandbox = sandbox();
    let (loss, in_a, in_bias) = (Tensor::scalar(60.0), filled(&[2, 3], 5.0), filled(&[3], 4.0));
    let run = |rest| results(&sandbox, &format!("run {rest} a.npy count.npy bias.npy"));
    assert_eq!(run("loss.tfc --grad bias,a"), [loss.clone(), in_bias.clone(), in_a.clone()]);
    assert_eq!(run("loss.tfc --grad all"), [loss.clone(), in_a, in_bias.clone()]);
    sandbox.ok("compile loss.tfc --grad bias -o loss.tfcx");
    assert_eq!(run("loss.tfcx"), [loss, in_bias]);
}

#[test]
fn stablehlo_has_gradients() {
    let sandbox = sandbox();
    sandbox.write(
        "square.mlir",
        "func.func @main(%x: tensor<f64>) -> tensor<f64> {
           %y = stablehlo.multiply %x, %x : tensor<f64>
           return %y : tensor<f64>
         }",
    );
    sandbox.save("x.npy", &Tensor::scalar(3.0));
    assert_eq!(
        results(&sandbox, "run square.mlir x.npy --grad all"),
        [9.0, 6.0].map(Tensor::scalar)
    );
}

#[test]
fn every_command_takes_a_network() {
    let sandbox = sandbox();
    let all = results(&sandbox, "run ring.json --random --grad all");
    let shapes: Vec<_> = all.iter().map(Tensor::shape).collect();
    assert_eq!(shapes, [&[][..], &[2, 3], &[3, 4], &[4, 5], &[5, 2]]);
    assert!(sandbox.ok("opt ring.json --grad operand1").contains("-> (f64[], f64[3, 4])"));
    assert!(
        sandbox.ok("bench ring.json --random --grad all --seconds 0 --json").contains("run_ms")
    );
    let cost = |flags| {
        let json = sandbox.ok(&format!("explain ring.json --json {flags}"));
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["multiply_adds"].as_f64().unwrap()
    };
    assert!((2.0..=3.0).contains(&(cost("--grad all") / cost(""))));
}

#[test]
fn what_has_no_gradient_is_refused() {
    let sandbox = sandbox();
    sandbox.fails("explain loss.tfc --grad bais", 1, &["no input named `bais`", "it has bias, "]);
    sandbox.fails("explain ring.json --grad operand_3", 1, &["the nearest are operand3, "]);
    sandbox.fails("explain loss.tfc --grad count", 1, &["count is i32[], which has no gradient"]);
    sandbox.fails("explain loss.tfc --grad a,a", 1, &["a is asked for twice"]);
    sandbox.fails("explain chain.tfc --grad all", 1, &["a real scalar, but the result is f64[n]"]);
    sandbox.write("complex.tfc", "func @main(%z: c64[]) {\n  return %z\n}");
    sandbox.fails("explain complex.tfc --grad z", 1, &["a real scalar, but the result is c64[]"]);
    sandbox.write("two.tfc", "func @main(%x: f32[]) {\n  return %x, %x\n}");
    sandbox.fails("explain two.tfc --grad x", 1, &["one result, but this has 2"]);
    sandbox.fails("run ring.json --random --grad all -o out.npy", 1, &["there are 5"]);
    sandbox.ok("compile ring.json -o ring.tfcx");
    sandbox.fails("run ring.tfcx --random --grad all", 1, &["--grad cannot change compiled code"]);
}
