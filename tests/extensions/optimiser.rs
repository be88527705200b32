//! What the optimiser may do to a pure op, and may not do to one with an effect.

use tfc::{Binding, ErrorKind, ExtensionOp, Spec, Stage, Value, jit};

use crate::ops::{LOG, Root, Sort};
use crate::{assert_fails, backends, check, parse, results, tensor, tensors, uses};

#[test]
fn equal_pure_ops_are_merged_and_dead_ones_dropped() {
    let source = r#"func @f(%x: f64[n]) {
        %a, %unused = extension "test.sort.v2" %x
        %unread, %b = extension "test.sort.v2" %x
        %dead = extension "test.root.v1" %x
        return %a, %b
    }"#;
    let program = parse(source).unwrap();
    assert_eq!(uses(&program), 1);
    check(&program, "f64[2] [2, 1]", "f64[2] [1, 2], i64[2] [1, 0]");
}

#[test]
fn an_op_narrows_to_the_results_that_are_read() {
    let source = |result: &str| {
        format!(
            "func @f(%c: bool[], %x: f64[n], %i: i64[n]) {{
               %values, %positions = if %c, %x, %i then (%x: f64[n], %i: i64[n]) {{
                 %v, %p = extension \"test.sort.v2\" %x
                 return %v, %p
               }} else (%x: f64[n], %i: i64[n]) {{ return %x, %i }}
               return {result}
             }}"
        )
    };
    let cases = [("%values", true, "f64[2] [1, 2]"), ("%positions", false, "i64[2] [1, 0]")];
    for (result, narrows, expected) in cases {
        let program = parse(&source(result)).unwrap();
        assert_eq!(program.emit(Stage::Ir).unwrap().contains("payload \"values\""), narrows);
        check(&program, "bool[] true, f64[2] [2, 1], i64[2] [7, 7]", expected);
    }
}

#[test]
fn a_constant_op_is_folded_unless_it_fails() {
    let source = |x: &str| {
        format!(
            "func @f() {{\n%x = constant {x}\n%y = extension \"test.root.v1\" %x\nreturn %y\n}}"
        )
    };
    let folded = parse(&source("f64[2] [4, 9]")).unwrap();
    assert_eq!(uses(&folded), 0);
    check(&folded, "", "f64[2] [2, 3]");

    let failing = parse(&source("f64[2] [4, -9]")).unwrap().compile().unwrap();
    assert_fails(failing.call(&tensors("")), ErrorKind::Check, "f.tfc:3:1: test.root.v1: -9");
}

#[test]
fn an_op_on_captured_tensors_is_done_ahead() {
    let table = Binding::new("table", tensor("f64[3] [9, 1, 4]")).unwrap();
    let (bound, x) = (table.clone(), tensor("f64[3] [1, 1, 1]"));
    let function = jit(move |x: Value| {
        let [values, positions] = Sort::Both.apply(Root.apply::<1>([Value::from(&bound)]));
        (x + values, x + positions)
    });
    let program = function.lower(Spec::of(&x)).unwrap();
    assert_eq!(uses(&program), 0);
    let executable = program.compile().unwrap();
    assert_eq!(executable.call(&[&x]).unwrap(), tensors("f64[3] [2, 3, 4], f64[3] [2, 3, 1]"));

    // A tensor that the kernel refuses fails the calls that see it, and nothing else.
    table.replace(tensor("f64[3] [9, -1, 4]")).unwrap();
    let executables = [executable, program.compile().unwrap()];
    for executable in &executables {
        assert_fails(executable.call(&[&x]), ErrorKind::Check, "-1 is negative");
    }
    table.replace(tensor("f64[3] [0, 1, 4]")).unwrap();
    for executable in &executables {
        assert_eq!(executable.call(&[&x]).unwrap(), tensors("f64[3] [1, 2, 3], f64[3] [1, 2, 3]"));
    }
}

#[test]
fn effects_run_in_each_call_and_in_order() {
    let source = r#"func @f(%ok: bool[], %x: f64[2]) {
        %c = constant f64[1] [7]
        %late = neg %x
        extension "test.log.v1" %late payload "a"
        extension "test.log.v1" %c payload "b"
        extension "test.log.v1" %c payload "b"
        scan %x length 2 carries 0 sequences 1 body (%item: f64[]) {
            extension "test.log.v1" %item payload "turn"
            return
        }
        check %ok else "stop"
        extension "test.log.v1" payload "end"
        return
    }"#;
    let lines = ["a [-1.0, -2.0]", "b [7.0]", "b [7.0]", "turn [1.0]", "turn [2.0]", "end []"];
    let program = parse(source).unwrap();
    check(&program, "bool[] true, f64[2] [1, 2]", "");
    assert_eq!(LOG.take(), lines.repeat(backends().count()));
    for result in results(&program, "bool[] false, f64[2] [1, 2]") {
        assert_fails(result, ErrorKind::Check, "stop");
    }
    assert_eq!(LOG.take(), lines[..5].repeat(backends().count()));
}
