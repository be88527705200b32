//! The functions that differentiate closures: their trees, their nesting and their errors.

use tfc::{
    DType, Dim, ErrorKind, Options, Program, Spec, Tensor, Tree, Value, cond, for_loop, grad,
    guard, jit, jvp, value_and_grad, value_and_grad_with_aux, vjp, while_loop,
};

use crate::support::{BACKENDS, check, check_fails, tensors};

#[derive(Clone, Copy, Tree)]
struct Point<T> {
    x: T,
    unused: T,
    count: T,
}

#[test]
fn a_gradient_has_the_structure_of_its_argument() {
    check(
        |[x, unused, count]| {
            let loss =
                |p: Point<Value>| ((p.x * p.x * p.count).sum_all(), [p.x.greater(1), p.x + 1]);
            let ((loss, aux), g) = value_and_grad_with_aux(loss)(Point { x, unused, count });
            vec![loss, aux[0], aux[1], g.x, g.unused, g.count]
        },
        "f32[2] [1, 2], c64[1] 5, i8[] 3",
        "f32[] 15, bool[2] [false, true], f32[2] [2, 3], f32[2] [6, 12], c64[1] 0, i8[] 0",
    );
}

#[test]
fn a_captured_value_is_constant_only_for_the_closure_that_captures_it() {
    check(
        |[x]| {
            let outer = |x: Value| x * grad(|y: Value| x + y)(x);
            let product = |x: Value| x * jvp(|y: Value| x * y, x, Value::from(1)).1;
            vec![grad(|y: Value| x * y)(x), grad(outer)(x), grad(product)(x)]
        },
        "f64[] 3",
        "f64[] 3, f64[] 1, f64[] 6",
    );
}

#[test]
fn gradients_nest_to_any_order() {
    check(|[x]| vec![grad(grad(grad(grad(|x: Value| x.pow(5)))))(x)], "f64[] 2", "f64[] 240");
}

#[test]
fn a_pullback_serves_many_times_and_in_inner_closures() {
    check(
        |[x]| {
            let (y, pullback) = vjp(|x: Value| x * x, x);
            let twice = for_loop(2, y, |_, dy| cond(true, || pullback(dy), || dy));
            vec![pullback(Value::from(1)), twice, grad(&pullback)(x)]
        },
        "f32[] 3",
        "f32[] 6, f32[] 324, f32[] 6",
    );
}

#[test]
fn an_inlined_function_may_differentiate_and_be_differentiated() {
    let weight = Tensor::scalar(2.0);
    let inner = jit(move |x: Value| grad(|x: Value| x * x * x * &weight)(x));
    let outer = jit(move |x: Value| value_and_grad(|x| inner.inline(x))(x));
    let (slope, curvature) = outer.call(3.0).unwrap();
    assert_eq!([slope, curvature], [54.0, 36.0].map(Tensor::scalar));
}

#[test]
fn a_zero_that_is_known_is_never_multiplied() {
    check(
        |[x]| {
            let unused = grad(|(a, b): (Value, Value)| (a.sqrt(), b).1)((x, x));
            vec![unused.0, unused.1, jvp(|b: Value| x.sqrt() + b, x, Value::from(1)).1]
        },
        "f64[] 0",
        "f64[] 0, f64[] 1, f64[] 1",
    );
}

fn doubled_past_100(x: Value) -> Value {
    while_loop(x, |y| y.less(100), |y| y * x)
}

#[test]
fn only_forward_mode_goes_through_any_while() {
    check(
        |[x]| {
            let slope = |x| jvp(doubled_past_100, x, Value::from(1)).1;
            let aside = value_and_grad_with_aux(|x: Value| (x * x, doubled_past_100(x)))(x);
            vec![slope(x), jvp(slope, x, Value::from(1)).1, aside.0.1, aside.1]
        },
        "f64[] 2",
        "f64[] 448, f64[] 1344, f64[] 128, f64[] 4",
    );
    let why = "reverse mode cannot go through a while loop";
    check_fails(|[x]| vec![grad(doubled_past_100)(x)], "f64[] 2", ErrorKind::Unsupported, why);
    let by_twos = |[x]: [Value; 1]| {
        let start = |x| (Value::from(0), x);
        vec![grad(|x| while_loop(start(x), |(i, _)| i.less(4), |(i, x)| (i + 2, x * x)).1)(x)]
    };
    check_fails(by_twos, "f64[] 2", ErrorKind::Unsupported, why);
}

#[test]
fn a_counted_loop_of_jax_has_a_reverse_mode() {
    let source = "func.func public @main(%x: tensor<f32>) -> tensor<f32> {
      %c = stablehlo.constant dense<2> : tensor<i32>
      %limit = stablehlo.constant dense<5> : tensor<i32>
      %0:3 = stablehlo.while(%i = %c, %n = %limit, %y = %x) : tensor<i32>, tensor<i32>, tensor<f32>
      cond {
        %more = stablehlo.compare LT, %i, %n, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %one = stablehlo.constant dense<1> : tensor<i32>
        %next = stablehlo.add %i, %one : tensor<i32>
        %z = stablehlo.multiply %y, %x : tensor<f32>
        stablehlo.return %next, %n, %z : tensor<i32>, tensor<i32>, tensor<f32>
      }
      return %0#2 : tensor<f32>
    }";
    let program = Program::from_stablehlo(source, "loop.mlir").unwrap();
    let slope = jit(move |x: Value| grad(|x: Value| program.inline([x])[0])(x));
    assert_eq!(slope.call(Tensor::scalar(2.0_f32)).unwrap(), Tensor::scalar(32.0_f32));
}

#[test]
fn guards_and_checks_survive() {
    check_fails(
        |[x, i]| vec![grad(|x: Value| x.index_select(0, i).sum_all())(x)],
        "f32[2] 1, i32[1] 2",
        ErrorKind::Check,
        "index 2 at position [0] is out of range",
    );
    let even = |x: Value| {
        guard::equal(x.dim(0).modulo(2), 0);
        x.sum_all()
    };
    let slope = jit(move |x: Value| grad(even)(x)).with_dynamic_axis("arg", 0, "n");
    assert_eq!(slope.call(&tensors("f32[2] 5")[0]).unwrap(), tensors("f32[2] 1")[0]);
    assert_eq!(slope.call(&tensors("f32[3] 5")[0]).unwrap_err().kind(), ErrorKind::Guard);
}

#[test]
fn the_guards_of_a_region_hold_only_where_it_runs() {
    let loss = |x: Value| {
        let rest = x.dim(0) - 3;
        let tail = |y: Value| (y * Value::iota([rest], 0)).pow(2).sum_all();
        let branch = cond(Value::from(rest).greater(0), || tail(x.sum_all()), || x.sum_all());
        branch + for_loop(rest, x.sum_all(), |_, y| y + 0.0 * tail(y))
    };
    for backend in BACKENDS {
        let slope = jit(move |x: Value| grad(loss)(x)).with_dynamic_axis("arg", 0, "n");
        let slope = slope.with_options(Options::new().backend(backend));
        for (x, expected) in [("f64[2] 1", "f64[2] 2"), ("f64[5] 1", "f64[5] 11")] {
            assert_eq!(slope.call(&tensors(x)[0]).unwrap(), tensors(expected)[0]);
        }
    }
}

#[test]
fn what_has_no_derivative_is_refused() {
    use ErrorKind::{Shape, Type};
    let identity = |[x]: [Value; 1]| vec![grad(|x: Value| x)(x)];
    check_fails(identity, "f32[2] 1", Shape, "needs a real scalar, but the result is f32[2]");
    check_fails(identity, "c64[] 1", Type, "take its real part");
    check_fails(
        identity,
        "i32[] 1",
        Type,
        "needs a float or complex leaf to vary, but argument is i32[]",
    );
    check_fails(
        |[x]| vec![grad(|x: Value| x.argmax(0))(x)],
        "f32[2] 1",
        Type,
        "the result is i64[]",
    );

    let along = |[x, dx]: [Value; 2]| vec![jvp(Value::exp, x, dx).1];
    check_fails(
        along,
        "f32[2] 1, f32[3] 1",
        Shape,
        "f32[2] in the point, but f32[3] in the tangent",
    );
    check_fails(
        along,
        "f32[2] 1, f64[2] 1",
        Type,
        "f32[2] in the point, but f64[2] in the tangent",
    );
    check_fails(
        |[x]| vec![vjp(|x: Value| vec![x, x], x).1(vec![x])],
        "f32[] 1",
        Shape,
        "result.1 is in the function's result, but not in the cotangent",
    );
}

#[test]
fn a_backward_op_points_at_its_forward_line() {
    let line = line!() + 2;
    let slope = jit(|x: Value| {
        let tail = |x: Value| x.slice(0, 1..);
        grad(|x| tail(x).sum_all())(x)
    });
    let program = slope.lower(Spec::new(DType::F32, [100])).unwrap();
    let explanation = program.explain().unwrap().to_json();
    assert!(explanation.contains(&format!("closures.rs:{line}:")), "{explanation}");
}

#[test]
fn a_long_program_needs_no_deep_stack_and_grows_by_a_constant_factor() {
    let lines = |steps: usize| {
        let chain = move |x: Value| (0..steps).fold(x, |y, _| y.sin() * x).sum_all();
        let slope = jit(move |x: Value| grad(chain)(x));
        let program = slope.lower(Spec::new(DType::F32, [Dim::named("n")])).unwrap();
        program.to_string().lines().count()
    };
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    assert!(thread.spawn(move || lines(2000)).unwrap().join().unwrap() < 8 * 2000);
}
