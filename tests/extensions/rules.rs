//! Derivatives and batches of extension ops: by their rules, and by what stands in for those.

use tfc::extension::{Call, Guards, Kernel, View, ViewMut};
use tfc::{DType, Dim, ErrorKind, ExtensionOp, Program, Result, Spec, Value, grad, jit, jvp, vmap};

use crate::ops::{LOG, Log, Root, Sort, kernel};
use crate::{assert_fails, backends, check, tensor, uses};

// The product of two operands of one shape, which is linear in each.
kernel!(Times, "test.times.v1", |operands, results| {
    let pairs = operands[0].as_slice::<f64>()?.iter().zip(operands[1].as_slice::<f64>()?);
    results[0].as_mut_slice::<f64>()?.iter_mut().zip(pairs).for_each(|(y, (a, b))| *y = a * b);
    Ok(())
});

fn times(a: Value, b: Value) -> Value {
    Times.apply::<1>([a, b])[0]
}

impl ExtensionOp for Times {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(vec![operands[0].clone()])
    }

    fn jvp(&self, x: &[Value], _: &[Value], dx: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        let terms = [dx[0].map(|da| times(da, x[1])), dx[1].map(|db| times(x[0], db))];
        Some(vec![terms.into_iter().flatten().reduce(|a, b| a + b)])
    }

    fn transpose(
        &self,
        x: &[Option<Value>],
        _: &[Spec],
        dy: &[Value],
    ) -> Option<Vec<Option<Value>>> {
        Some([x[1], x[0]].map(|other| other.map(|other| times(dy[0], other))).into())
    }

    fn batch(&self, x: &[Value], batched: &[bool], _: Dim) -> Option<Vec<Value>> {
        let shape = x[usize::from(!batched[0])].shape();
        Some(vec![times(x[0].broadcast_to(&shape[..]), x[1].broadcast_to(&shape[..]))])
    }
}

// It has a lowering, and no other rule.
kernel!(Cube, "test.cube.v1");

impl ExtensionOp for Cube {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(operands.to_vec())
    }

    fn lower(&self, x: &[Value]) -> Option<Vec<Value>> {
        Some(vec![x[0] * x[0] * x[0]])
    }
}

// It rounds down, and has the derivative of the identity, which its lowering does not.
kernel!(Floor, "test.floor.v1");

impl ExtensionOp for Floor {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(operands.to_vec())
    }

    fn lower(&self, x: &[Value]) -> Option<Vec<Value>> {
        Some(vec![x[0].floor()])
    }

    fn jvp(&self, _: &[Value], _: &[Value], dx: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        Some(dx.to_vec())
    }
}

/// `function` for an input whose axes have these symbolic extents.
fn program(sizes: &[&str], function: fn(Value) -> Value) -> Program {
    let shape: Vec<_> = sizes.iter().map(|size| Dim::named(size)).collect();
    jit(function).lower(Spec::new(DType::F64, shape)).unwrap()
}

fn sum_of_cubes(x: Value) -> Value {
    times(times(x, x), x).sum_all()
}

#[test]
fn rules_give_derivatives_of_any_order() {
    let x = "f64[2] [2, -1]";
    check(&program(&["n"], |x| jvp(sum_of_cubes, x, x * 2.0).1), x, "f64[] 42");
    check(&program(&["n"], |x| grad(sum_of_cubes)(x)), x, "f64[2] [12, 3]");
    let second = program(&["n"], |x| grad(|x: Value| grad(sum_of_cubes)(x).sum_all())(x));
    check(&second, x, "f64[2] [12, -6]");
    check(&second, "f64[0] []", "f64[0] []");
}

#[test]
fn a_rule_shares_the_work_of_its_op() {
    let weighted = program(&["n"], |x| {
        grad(|x: Value| {
            let [values, _] = Sort::Both.apply([x]);
            (values * values * Value::iota([x.dim(0)], 0)).sum_all()
        })(x)
    });
    check(&weighted, "f64[3] [3, 1, 2]", "f64[3] [12, 0, 4]");
    assert_eq!(uses(&weighted), 1);
}

#[test]
fn a_lowering_stands_in_only_for_a_missing_rule() {
    let cubes =
        program(&["m", "n"], |x| vmap(grad(|x: Value| Cube.apply::<1>([x])[0].sum_all()))(x));
    check(&cubes, "f64[2, 1] [[2], [-1]]", "f64[2, 1] [[12], [3]]");
    let floors = program(&["n"], |x| grad(|x: Value| (Floor.apply::<1>([x])[0] * x).sum_all())(x));
    check(&floors, "f64[1] [2.5]", "f64[1] [4.5]");
}

#[test]
fn a_kernel_alone_has_no_derivative() {
    let slope = jit(|x: Value| grad(|x: Value| Root.apply::<1>([x])[0])(x)).call(tensor("f64[] 4"));
    assert_fails(slope, ErrorKind::Unsupported, "test.root.v1 has no derivative");
    let beside = program(&[], |x| grad(|y: Value| Root.apply::<1>([x])[0] * y)(x));
    check(&beside, "f64[] 4", "f64[] 2");
}

#[test]
fn a_batch_follows_the_rule_or_else_loops() {
    let x = "f64[2, 2] [[4, 3], [1, 2]]";
    let ruled = program(&["m", "n"], |x| vmap(|row: Value| times(x.sum(0), row))(x));
    check(&ruled, x, "f64[2, 2] [[20, 15], [5, 10]]");
    assert!(!ruled.to_string().contains("scan"));

    let looped = program(&["m", "n"], |x| vmap(|row: Value| Sort::Both.apply::<2>([row])[0])(x));
    check(&looped, x, "f64[2, 2] [[3, 4], [1, 2]]");
    check(&looped, "f64[0, 2] []", "f64[0, 2] []");
}

#[test]
fn an_effect_happens_once_for_each_member() {
    let logged = program(&["n"], |x| {
        vmap(grad(|x: Value| {
            Log(b"x".into()).apply::<0>([x]);
            x * x
        }))(x)
    });
    check(&logged, "f64[2] [1, 2]", "f64[2] [2, 4]");
    assert_eq!(LOG.take(), ["x [1.0]", "x [2.0]"].repeat(backends().count()));
}

#[test]
fn an_effect_in_a_condition_happens_once_for_each_test() {
    let logged = program(&["n"], |x| {
        let goes_on = |x: Value| {
            Log(b"x".into()).apply::<0>([x]);
            x.less(2)
        };
        vmap(|x: Value| tfc::while_loop(x, goes_on, |x| x + 1))(x)
    });
    check(&logged, "f64[2] [1, 5]", "f64[2] [2, 5]");
    assert_eq!(LOG.take(), ["x [1.0]", "x [2.0]", "x [5.0]"].repeat(backends().count()));
}
