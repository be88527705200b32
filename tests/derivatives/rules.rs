//! `stop_gradient`, the user's rules, and checkpoints.

use tfc::extension::{Guards, Kernel};
use tfc::{
    DType, Dim, ErrorKind, Explanation, ExtensionOp, Program, Result, Spec, Value, checkpoint,
    custom_jvp, custom_vjp, for_loop, grad, jit, jvp, scan, stop_gradient, while_loop,
};

use crate::support::{check, check_fails, tensors};

#[test]
fn stop_gradient_holds_at_every_order() {
    check(
        |[x]| {
            let f = |x: Value| x * x * stop_gradient(while_loop(x, |y| y.less(5), |y| y + x));
            vec![f(x), grad(f)(x), grad(grad(f))(x), jvp(f, x, Value::from(1)).1]
        },
        "f64[] 3",
        "f64[] 54, f64[] 36, f64[] 12, f64[] 36",
    );
}

/// Both are `x`, but claim to be their own derivatives.
fn like_exp(x: Value) -> [Value; 2] {
    let same = |x: Value| x;
    [custom_jvp(same, |_, y, dx| y * dx)(x), custom_vjp(same, |_, y, dy| y * dy)(x)]
}

#[test]
fn a_rule_serves_both_modes_at_every_order() {
    check(
        |[x]| {
            let all = [0, 1].map(|which| {
                let f = |x| like_exp(x)[which];
                let forward = |x| jvp(f, x, Value::from(1)).1;
                grad(f)(x) + forward(x) + grad(grad(f))(x) + grad(forward)(x)
            });
            all.to_vec()
        },
        "f64[] 5",
        "f64[] 20, f64[] 20",
    );
}

#[test]
fn rules_survive_the_text_form_and_new_sizes() {
    let original = jit(|x: Value| {
        let [a, b] = like_exp(x);
        checkpoint(|x: Value| (a + b + stop_gradient(x)).sum_all())(x)
    });
    let text = original.lower(Spec::new(DType::F32, [Dim::named("n")])).unwrap().to_string();
    let program = Program::parse(&text, "saved.tfc").unwrap();
    let slope = jit(move |x: Value| grad(|x: Value| program.inline([x])[0])(x));
    assert_eq!(slope.call(&tensors("f32[2] [3, 4]")[0]).unwrap(), tensors("f32[2] [6, 8]")[0]);
}

fn clipped(x: Value, limit: Value) -> Value {
    100 * custom_vjp(|x: Value| x, |_, _, dy| dy.minimum(limit))(x)
}

#[test]
fn a_rule_that_is_not_linear_serves_only_its_own_mode() {
    check(
        |[x, limit]| {
            let (by_x, by_limit) = grad(|(x, limit)| clipped(x, limit))((x, limit));
            vec![by_x, by_limit]
        },
        "f32[] 1, f32[] 7",
        "f32[] 7, f32[] 0",
    );
    let kind = ErrorKind::Unsupported;
    check_fails(|[x]| vec![jvp(|y| clipped(y, x), x, x).1], "f32[] 1", kind, "this min is not");
    let squaring = |[x]: [Value; 1]| vec![grad(custom_jvp(|x: Value| x, |_, _, dx| dx * dx))(x)];
    check_fails(squaring, "f32[] 1", kind, "this mul is not");
}

#[test]
fn a_rule_that_does_not_fit_is_refused() {
    check_fails(
        |[x]| vec![custom_vjp(Value::sum_all, |_, _, dy| dy)(x)],
        "f32[2] 1",
        ErrorKind::Shape,
        "custom_vjp: argument is f32[2] in the argument, but f32[] in what the rule returns",
    );
    fn endless(x: Value) -> Value {
        custom_jvp(Value::exp, |x, _, dx| (endless(x) + endless(x)) / 2 * dx)(x)
    }
    check_fails(
        |[x]| vec![endless(x)],
        "f32[] 1",
        ErrorKind::Trace,
        "cannot call its own function",
    );
}

/// An op that lowers to a cube, unless it has an effect.
struct Cube<const EFFECT: bool>;

impl<const EFFECT: bool> Kernel for Cube<EFFECT> {
    const FAMILY: &str = if EFFECT { "test.noisy.v1" } else { "test.cube.v1" };

    fn from_payload(_: &[u8]) -> Result<Self> {
        Ok(Self)
    }
}

impl<const EFFECT: bool> ExtensionOp for Cube<EFFECT> {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(operands.to_vec())
    }

    fn has_effect(&self) -> bool {
        EFFECT
    }

    fn lower(&self, x: &[Value]) -> Option<Vec<Value>> {
        (!EFFECT).then(|| vec![x[0] * x[0] * x[0]])
    }
}

fn cube<const EFFECT: bool>(x: Value) -> Value {
    let [y] = Cube::<EFFECT>.apply([x]);
    y
}

#[test]
fn an_extension_without_a_rule_needs_a_lowering() {
    check(|[x]| vec![grad(grad(cube::<false>))(x)], "f64[] 2", "f64[] 12");
    let kind = ErrorKind::Unsupported;
    check_fails(
        |[x]| vec![grad(cube::<true>)(x)],
        "f64[] 2",
        kind,
        "test.noisy.v1 has no derivative",
    );
    check_fails(
        |[x]| vec![grad(checkpoint(|y: Value| y * cube::<true>(x)))(x)],
        "f64[] 2",
        kind,
        "would run test.noisy.v1 again",
    );
}

const ACTIVATION_BYTES: f64 = 256.0 * 64.0 * 4.0;

/// What the compiler makes of the gradients of `model` on an activation and some weights.
fn explain(
    model: impl Fn(Value, Value) -> Value + Send + Sync + 'static,
    layers: usize,
) -> Explanation {
    let slope = jit(move |both| grad(|(x, weights)| model(x, weights).sum_all())(both));
    let specs = (Spec::new(DType::F32, [256, 64]), Spec::new(DType::F32, [layers, 64, 64]));
    slope.lower(specs).unwrap().explain().unwrap()
}

fn layers(x: Value, weights: Value, range: std::ops::Range<usize>) -> Value {
    range.fold(x, |x, layer| x.matmul(weights.index(0, layer)).tanh())
}

#[test]
fn checkpoints_trade_one_more_forward_pass_for_memory() {
    let plain = explain(|x, w| layers(x, w, 0..36), 36);
    let group = |x, w, first| checkpoint(|x| layers(x, w, first..first + 6))(x);
    let grouped =
        explain(move |x, w| (0..36).step_by(6).fold(x, |x, first| group(x, w, first)), 36);
    assert!(grouped.peak_bytes() < 0.5 * plain.peak_bytes(), "{grouped}");
    let ratio = grouped.multiply_adds() / plain.multiply_adds();
    assert!((1.2..1.34).contains(&ratio), "{ratio}");
}

#[test]
fn a_checkpoint_in_a_scan_stacks_only_the_carry() {
    let turns = 50;
    let cell = |(x, w): (Value, Value)| (0..4).fold(x, |x, _| x.matmul(w).tanh());
    let plain = explain(move |x, w| scan(x, w, |x, w| (cell((x, w)), ())).0, turns);
    let saving = explain(move |x, w| scan(x, w, |x, w| (checkpoint(cell)((x, w)), ())).0, turns);
    let stacks =
        |explanation: &Explanation| explanation.peak_bytes() / ACTIVATION_BYTES / turns as f64;
    assert!(stacks(&plain) > 4.0 && stacks(&saving) < 1.5, "{saving}");
}

#[test]
fn a_scan_stacks_nothing_that_is_the_same_in_every_turn() {
    let linear = |x: Value, w: Value| {
        let weight = stop_gradient(w).index(0, 0);
        for_loop(1000, x, |_, x| x.matmul(weight.exp()) * weight.sum(0))
    };
    assert!(explain(linear, 1).peak_bytes() < 10.0 * ACTIVATION_BYTES);
}

#[test]
fn a_tangent_cannot_be_a_counter() {
    let counting = |[x]: [Value; 1]| {
        let rule = |_, _, dx: Value| {
            for_loop(2, (dx.cast(DType::I64), dx), |_, (i, dx): (Value, Value)| (i + 1, dx)).1
        };
        vec![grad(custom_jvp(|x: Value| x, rule))(x)]
    };
    check_fails(counting, "f64[] 1", ErrorKind::Unsupported, "is not");
}

#[test]
fn stop_gradient_holds_beside_a_tangent_in_a_rule() {
    check(
        |[x]| {
            let beside = |x: Value, _, dx: Value| {
                let (x, dx) = stop_gradient((x, dx));
                x * dx
            };
            let beside = custom_jvp(|x: Value| x, beside);
            let after = custom_jvp(|x: Value| x, |x, _, dx| x * stop_gradient(dx));
            vec![grad(&beside)(x), grad(grad(&beside))(x), grad(&after)(x), grad(grad(&after))(x)]
        },
        "f64[] 3",
        "f64[] 3, f64[] 0, f64[] 3, f64[] 1",
    );
}
