//! Random einsums with every awkward feature, through the passes that take einsums apart.
//!
//! The operands are wrapping integers, so every order gives the interpreter's result exactly.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::{Builder, Dim, EinsumSpec, Function, Op, Order, Semiring, Target, TensorType, interp};
use tfc_passes::{PASSES, optimise, with_order};
use tfc_runtime::{DType, Tensor};

/// An einsum and inputs for it. It may have diagonals on both sides, scalars, hyperedges, empty and
/// stretched axes, and one extent under several names.
fn random_einsum(random: &mut Rng, operands: usize) -> (Function, Vec<Tensor>) {
    let extents = (0..6).map(|_| random.choice([0, 1, 2, 2, 2, 3, 3, 3]).unwrap()).collect_vec();
    let mut builder = Builder::new("random");
    let (mut terms, mut args, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    for operand in 0..operands {
        let term = (0..random.usize(..4)).map(|_| random.usize(..extents.len())).collect_vec();
        let stretched = random.usize(..2 * extents.len());
        let shape = term.iter().map(|&l| if l == stretched { 1 } else { extents[l] }).collect_vec();
        let dims = term.iter().zip(&shape).map(|(&label, &extent)| match random.u8(..4) {
            0 if label != stretched && extent != 1 => Dim::named(&format!("n{label}_{operand}")),
            _ => extent.into(),
        });
        args.push(
            builder.param(&format!("x{operand}"), TensorType::new(DType::I32, dims)).unwrap(),
        );
        let elements = (0..shape.iter().product()).map(|_: usize| random.i32(..)).collect();
        inputs.push(Tensor::from_vec(elements, shape).unwrap());
        terms.push(term);
    }
    let labels = terms.concat();
    let output = (0..random.usize(..4)).filter_map(|_| random.choice(&labels).copied());
    let spec = EinsumSpec::new(terms, output).unwrap();
    let result = builder
        .push(Op::Einsum { spec, order: Order::Auto, semiring: Semiring::Arithmetic }, &args)
        .unwrap();
    (builder.finish(vec![result]).unwrap(), inputs)
}

fn random_path(random: &mut Rng, mut operands: usize) -> Order {
    let mut path = Vec::new();
    while operands > 1 {
        let width = random.usize(1..=operands.min(4));
        path.push(random.choose_multiple(0..operands, width));
        operands -= width - 1;
    }
    Order::Path(path)
}

fn apply(name: &str, function: &Function) -> Function {
    let pass = PASSES.iter().find(|pass| pass.name == name).unwrap();
    pass.apply(function, &Target::GENERIC.into()).unwrap()
}

/// The spec and the operand shapes of each einsum.
fn einsums(function: &Function) -> impl Iterator<Item = (&EinsumSpec, Vec<&[Dim]>)> {
    function.insts().filter_map(|(_, inst)| match &inst.op {
        Op::Einsum { spec, .. } => {
            Some((spec, inst.args.iter().map(|&arg| &function.ty(arg).shape[..]).collect()))
        }
        _ => None,
    })
}

fn assert_nothing_stretches(function: &Function) {
    for (spec, shapes) in einsums(function) {
        let extents = spec.extents(shapes.iter().copied());
        for (&label, extent) in spec.inputs().concat().iter().zip(shapes.concat()) {
            assert_eq!(extent == Dim::ONE, extents[label] == Dim::ONE, "{function}");
        }
    }
}

fn assert_pairwise(function: &Function) {
    for (spec, _) in einsums(function) {
        assert!(spec.inputs().len() <= 2, "{function}");
        for label in spec.labels().filter(|label| !spec.output().contains(label)) {
            assert!(spec.inputs().iter().all(|term| term.contains(&label)), "{function}");
        }
    }
}

fn assert_equivalent(before: &Function, after: &Function, inputs: &[Tensor]) {
    let result_type = |function: &Function| function.ty(function.results()[0]).clone();
    let run = |function| interp::run(function, inputs).unwrap();
    assert_eq!(result_type(before), result_type(after), "{before}\n{after}");
    assert_eq!(run(before), run(after), "{before}\n{after}");
}

#[test]
fn ordering_alone_keeps_the_meaning_under_every_policy() {
    let mut random = Rng::with_seed(1);
    for operands in [1, 2, 2, 3, 3, 4, 5, 10].into_iter().cycle().take(160) {
        let (function, inputs) = random_einsum(&mut random, operands);
        let path = random_path(&mut random, operands);
        for order in [Order::Auto, Order::LeftToRight, Order::Greedy, Order::Optimal, path] {
            let ordered = apply("order", &with_order(&function, &order).unwrap());
            assert_pairwise(&ordered);
            assert_nothing_stretches(&ordered);
            assert_equivalent(&function, &ordered, &inputs);
        }
    }
}

#[test]
fn simplifying_and_optimising_keep_the_meaning() {
    let mut random = Rng::with_seed(2);
    for operands in (1..=4).cycle().take(600) {
        let (function, inputs) = random_einsum(&mut random, operands);
        let optimised = optimise(&function, &Target::GENERIC.into()).unwrap();
        assert_pairwise(&optimised);
        for rewritten in [apply("simplify", &function), optimised] {
            assert!(einsums(&rewritten).all(|(spec, _)| spec.output().iter().all_unique()));
            assert_nothing_stretches(&rewritten);
            assert_equivalent(&function, &rewritten, &inputs);
        }
    }
}

#[test]
fn a_chain_of_thousands_of_matrices_is_ordered() {
    const LENGTH: usize = 2000;
    let mut builder = Builder::new("chain");
    let shear = builder.param("shear", TensorType::new(DType::I32, [2, 2])).unwrap();
    let spec = EinsumSpec::new((0..LENGTH).map(|i| [i, i + 1]), [0, LENGTH]).unwrap();
    let power = builder
        .push(
            Op::Einsum { spec, order: Order::Auto, semiring: Semiring::Arithmetic },
            &[shear; LENGTH],
        )
        .unwrap();
    let optimised =
        optimise(&builder.finish(vec![power]).unwrap(), &Target::GENERIC.into()).unwrap();

    let shear = |by: i32| [Tensor::from_vec(vec![1, by, 0, 1], [2, 2]).unwrap()];
    assert_eq!(interp::run(&optimised, &shear(1)).unwrap(), shear(LENGTH as i32));
}
