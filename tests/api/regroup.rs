//! What regrouping across ops must leave alone, and how it scales.

use tfc::{Math, Options, Spec, Stage, Tensor, Value, einsum, jit};

#[test]
fn nothing_is_regrouped_in_a_variance() {
    let x = Tensor::from_vec(vec![10000_f32, 10001.0, 10002.0], [3]).unwrap();
    let by_einsum = jit(|x: Value| {
        let centred = x - x.mean(..);
        (einsum("i,i->", [centred, centred]) / 3, x.variance(..))
    });
    assert_eq!(
        by_einsum.call(&x).unwrap(),
        (Tensor::scalar(2_f32 / 3.0), Tensor::scalar(2_f32 / 3.0))
    );
}

#[test]
fn normalisations_between_matmuls_stay_as_written() {
    let block = jit(|(x, w): (Value, Value)| {
        let normal = x.layer_norm(-1, 1e-5);
        (normal.matmul(w) / 8).softmax(-1).matmul(normal)
    });
    let spec = Spec::of(&Tensor::from_fn([256, 256], |_| 0_f32).unwrap());
    let program = block.lower((spec.clone(), spec)).unwrap();
    let strict = program.clone().with_options(Options::new().math(Math::Strict)).unwrap();
    assert_eq!(program.emit(Stage::Ir).unwrap(), strict.emit(Stage::Ir).unwrap());
}

#[test]
fn a_long_chain_is_applied_to_the_vector() {
    const LINKS: usize = 500;
    let chain = jit(|(a, b, x): (Value, Value, Value)| {
        (1..LINKS).fold(a, |product, link| product.matmul([a, b][link % 2].tanh())).matmul(x)
    });
    let spec = |shape: &[usize]| Spec::of(&Tensor::from_fn(shape, |_| 0_f32).unwrap());
    let program = chain.lower((spec(&[256, 256]), spec(&[256, 256]), spec(&[256]))).unwrap();
    let explanation = program.explain().unwrap();
    assert!(explanation.multiply_adds() <= (LINKS * 256 * 256) as f64);
}
