//! Kernels called from compiled code: what they see, and what becomes of their failures.

use std::time::Duration;

use tfc::{DType, ErrorKind, ExtensionOp, Options, Spec, Tensor, Value, cond, for_loop, jit, scan};
use tfc_codegen::Settings;
use tfc_ir::Target;

use crate::ops::{Add, Negative, Root, Sort};
use crate::{assert_fails, check, on_each_backend, parse, results, tensor, tensors};

#[test]
fn one_program_serves_every_length() {
    let source = r#"func @f(%x: f64[n]) {
        %minus = neg %x
        %values, %positions = extension "test.sort.v2" %minus
        %twice = add %values, %values
        return %twice, %positions, %positions
    }"#;
    let program = parse(source).unwrap();
    check(&program, "f64[3] [1, 3, 2]", "f64[3] [-6, -4, -2], i64[3] [1, 2, 0], i64[3] [1, 2, 0]");
    check(&program, "f64[1] [5]", "f64[1] [-10], i64[1] [0], i64[1] [0]");
    check(&program, "f64[0] []", "f64[0] [], i64[0] [], i64[0] []");
}

#[test]
fn operands_are_row_major_wherever_they_come_from() {
    let x = tensor("f64[2, 3] [[1, 4, 9], [16, 25, 36]]");
    let expected = tensors("f64[3, 2] [[1, 4], [2, 5], [3, 6]], f64[2, 2] [[2, 2], [2, 2]]");
    let transposed = jit(|x: Value| {
        [x.t(), x.index(0, 0).index(0, 1).broadcast_to([2, 2])].map(|x| Root.apply::<1>([x])[0])
    });
    for function in on_each_backend(transposed) {
        assert_eq!(function.call(&x).unwrap(), expected[..]);
    }
    for function in on_each_backend(jit(|x: Value| Root.apply::<1>([x])[0])) {
        assert_eq!(function.call(x.permute([1, 0]).unwrap()).unwrap(), expected[0]);
    }
}

#[test]
fn a_bool_result_may_lie_where_numbers_did() {
    let count = jit(|x: Value| {
        let [values, _] = Sort::Both.apply([x * 1.1]);
        let [flags] = Negative.apply([values - 0.3]);
        flags.sum_all()
    });
    let x = Tensor::from_fn([100], |at| at[0] as f64 - 40.0).unwrap();
    for function in on_each_backend(count) {
        assert_eq!(function.call(&x).unwrap(), tensor("i64[] 41"));
    }
}

#[test]
fn kernels_run_in_branches_and_loops() {
    let nested = jit(|(rows, flag): (Value, Value)| {
        scan(Value::zeros(DType::F64, [3]), rows, |total: Value, row: Value| {
            let sorted = cond(flag, || Sort::Values.apply::<1>([row])[0], || row);
            (Add.apply::<1>([total, sorted])[0], sorted)
        })
    });
    let rows = tensor("f64[2, 3] [[3, 1, 2], [20, 30, 10]]");
    for function in on_each_backend(nested) {
        let (total, sorted) = function.call((&rows, true)).unwrap();
        assert_eq!(total, tensor("f64[3] [33, 22, 11]"));
        assert_eq!(sorted, tensor("f64[2, 3] [[1, 2, 3], [10, 20, 30]]"));
        assert_eq!(function.call((&rows, false)).unwrap().0, tensor("f64[3] [12, 31, 23]"));
    }
}

#[test]
fn an_error_or_a_panic_fails_the_call_at_the_line() {
    let (root, line) = (jit(|x: Value| Root.apply::<1>([x + 0.0])[0] + 1.0), line!());
    for function in on_each_backend(root) {
        let call = |x: &str| function.call(tensor(x));
        assert_fails(call("f64[2] [1, -4]"), ErrorKind::Check, "test.root.v1: -4 is negative");
        assert_fails(call("f64[2] [1, -4]"), ErrorKind::Check, &format!("kernels.rs:{line}:"));
        assert_fails(call("f64[2] [1, nan]"), ErrorKind::Extension, "the kernel panicked: met NaN");
        assert_fails(call("f32[2] [1, 4]"), ErrorKind::Type, "takes a result of f32 for f64");
        assert_eq!(call("f64[2] [1, 4]").unwrap(), tensor("f64[2] [2, 3]"));
    }
}

#[test]
fn a_failure_ends_a_loop() {
    let shrink = jit(|x: Value| for_loop(1_000_000, x, |_, x| Root.apply::<1>([x])[0] - 1.0));
    for function in on_each_backend(shrink) {
        assert_fails(function.call(tensor("f64[] 4")), ErrorKind::Check, "-1 is negative");
    }
}

#[test]
fn guards_are_checked_when_their_sizes_are_known() {
    let source =
        "func @f(%a: f64[n], %b: f64[m]) {\n%y = extension \"test.add.v1\" %a, %b\nreturn %y\n}";
    let program = parse(source).unwrap();
    check(&program, "f64[2] [1, 2], f64[2] [10, 20]", "f64[2] [21, 12]");
    let message = "f.tfc:2:1: test.add.v1: the lengths are 2 and 1";
    for result in results(&program, "f64[2] [1, 2], f64[1] [3]") {
        assert_fails(result, ErrorKind::Guard, message);
    }
    assert_fails(program.fix_dims([("n", 2), ("m", 1)]), ErrorKind::Shape, message);
}

#[test]
fn an_update_leaves_an_operand_that_is_still_needed() {
    let source = r#"func @f(%x: f64[n]) {
        %a = neg %x
        %b = extension "test.add.v1" %a, %a
        %c = extension "test.add.v1" %b, %x
        %d = extension "test.add.v1" %x, %c
        %e = extension "test.add.v1" %c, %x
        return %b, %d, %e, %x
    }"#;
    let expected = "f64[2] [-3, -3], f64[2] [-1, 1], f64[2] [1, -1], f64[2] [1, 2]";
    check(&parse(source).unwrap(), "f64[2] [1, 2]", expected);
}

#[test]
fn an_update_of_a_dead_operand_takes_no_memory() {
    let spec = Spec::new(DType::F64, [1000]);
    let add = |total: Value, x: Value| Add.apply::<1>([total, x])[0];
    let chain = jit(move |x: Value| add(add(x.exp(), x), x));
    let explanation = chain.lower(spec.clone()).unwrap().explain().unwrap();
    assert_eq!((explanation.peak_bytes(), explanation.kernels()), (0.0, 3));

    let looped = jit(move |x: Value| for_loop(3, x, |_, total| add(total, x)));
    assert!(looped.lower(spec).unwrap().explain().unwrap().peak_bytes() < 8000.0);
    for function in on_each_backend(looped) {
        assert_eq!(function.call(tensor("f64[2] [1, 2]")).unwrap(), tensor("f64[2] [7, 5]"));
    }
}

#[test]
fn bands_form_on_either_side_of_a_kernel() {
    let softmaxes = jit(|x: Value| {
        let [roots] = Root.apply([x.softmax(1)]);
        let [sums] = Add.apply([roots.softmax(1), roots]);
        sums.softmax(1) + roots
    });
    let x = Tensor::from_fn([128, 128], |at| ((at[0] * 31 + at[1] * 17) % 23) as f64).unwrap();
    let function = tfc_ir::text::parse(&softmaxes.lower(&x).unwrap().to_string(), "f").unwrap();

    // With caches this small, bands pay on any host.
    let target =
        Target { l1_bytes: 1 << 10, l2_bytes: 1 << 14, l3_bytes: 1 << 15, ..Target::GENERIC };
    let (_, plan) = tfc_passes::plan_function(&function, &target.into()).unwrap();
    assert!(plan.to_string().matches("band: ").count() >= 3, "{plan}");
    let settings = Settings { target, backend: tfc_codegen::Backend::Cranelift, threads: 1 };
    let native = tfc_codegen::compile(&plan, &settings).unwrap().call(&[&x]).unwrap();
    let [native, expected] = [native, tfc_ir::interp::run(&function, &[x]).unwrap()]
        .map(|results| results[0].to_vec::<f64>().unwrap());
    assert!(native.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-13));
}

#[test]
fn reports_show_the_op() {
    let source = r#"func @f(%x: f64[1000]) {
        %values, %positions = extension "test.sort.v2" %x
        %y = gather %values, %positions to [1000] axes [index]
        return %y
    }"#;
    let program = parse(source).unwrap();
    let report = program.explain().unwrap().to_string();
    assert!(
        report.contains("(f64[1000]) -> f64[1000], i64[1000]; 2000 points; extension"),
        "{report}"
    );

    let x = Tensor::zeros(DType::F64, [1000]).unwrap();
    let profile = program.profile(&[x], Duration::ZERO).unwrap().to_string();
    assert!(
        profile.contains("extension  f64[1000], i64[1000] test.sort.v2  at f.tfc:2"),
        "{profile}"
    );

    let limited = program.with_options(Options::new().memory_limit(10_000)).unwrap();
    assert_fails(limited.compile(), ErrorKind::OutOfMemory, "f.tfc:2:9: the memory limit");
}

#[test]
fn a_wrong_use_is_an_error_of_the_trace() {
    let x = tensor("f64[1] [1]");
    let miscounted = jit(|x: Value| Sort::Both.apply::<1>([x])[0]).call(&x);
    assert_fails(
        miscounted,
        ErrorKind::Shape,
        "the number of results is 2, but `apply` is asked for 1",
    );
    let refused = jit(|x: Value| Sort::Both.apply_all([x, x])).call(&x);
    assert_fails(refused, ErrorKind::Shape, "test.sort.v2: it takes a vector");
}
