//! `--semiring`, for an expression and for a network.

use tfc::Tensor;

use crate::{Sandbox, filled};

const PRODUCT: &str =
    r#"{"inputs": ["ij", "jk"], "output": "ik", "size_dict": {"i": 2, "j": 2, "k": 2}}"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("product.json", PRODUCT);
    sandbox.save("a.npy", &matrix([0.0, 3.0, 1.0, 5.0]));
    sandbox.save("edges.npy", &matrix([false, true, true, false]));
    sandbox
}

fn matrix<T: tfc::Element>(elements: [T; 4]) -> Tensor {
    Tensor::from_vec(elements.to_vec(), [2, 2]).unwrap()
}

#[test]
fn every_command_takes_a_semiring() {
    let sandbox = sandbox();
    for (semiring, expected) in [
        ("arithmetic", [3.0, 15.0, 5.0, 28.0]),
        ("max-plus", [4.0, 8.0, 6.0, 10.0]),
        ("min-plus", [0.0, 3.0, 1.0, 4.0]),
        ("max-times", [3.0, 15.0, 5.0, 25.0]),
    ] {
        sandbox.ok(&format!("compile product.json --semiring {semiring} -o product.tfcx"));
        for command in [
            &format!("einsum ij,jk->ik --semiring {semiring}"),
            &format!("run product.json --semiring {semiring}"),
            "run product.tfcx",
        ] {
            sandbox.ok(&format!("{command} a.npy a.npy -o out.npy"));
            assert_eq!(sandbox.load("out.npy"), matrix(expected), "{command}");
        }
    }
    sandbox.ok("bench product.json --random --semiring log-sum-exp --seconds 0");
    assert!(sandbox.ok("opt product.json --semiring log-sum-exp").contains("log-sum-exp"));
}

#[test]
fn or_and_is_for_bool_alone() {
    let sandbox = sandbox();
    for command in ["einsum ij,jk->ik", "run product.json"] {
        sandbox.ok(&format!("{command} edges.npy edges.npy --semiring or-and -o out.npy"));
        assert_eq!(sandbox.load("out.npy"), matrix([true, false, false, true]));
        let phrases = ["needs bool operands, but operand1 is f64[2, 2]", "a.npy"];
        sandbox.fails(&format!("{command} edges.npy a.npy --semiring or-and"), 1, &phrases);
    }
}

#[test]
fn a_semiring_that_cannot_apply_is_refused() {
    let sandbox = sandbox();
    sandbox.save("z.npy", &filled(&[2], tfc::Complex::new(1.0, 1.0)));
    sandbox.ok("compile product.json -o product.tfcx");
    sandbox.fails("einsum i-> z.npy --semiring max-plus", 1, &["c128"]);
    sandbox.fails("einsum ij-> a.npy --semiring tropical", 2, &["max-plus"]);
    sandbox.fails("run chain.tfc --semiring max-plus", 1, &["only to an expression or a network"]);
    sandbox.fails("run product.tfcx --semiring max-plus", 1, &["cannot change compiled code"]);
}
