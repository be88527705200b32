//! The interpreter's einsum against the definition, and the errors of `eval`. The file tests hold
//! the known values of each op.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::einsum::Notation;
use tfc_ir::{BinaryOp, Dim, Indexing, Op, Order, Region, Semiring, interp};
use tfc_runtime::{DType, Element, ErrorKind, Tensor};

/// One loop over every label, with no intermediate.
fn naive(terms: &[Vec<usize>], output: &[usize], extents: &[usize], operands: &[Tensor]) -> Tensor {
    let points = extents.iter().map(|&extent| 0..extent).multi_cartesian_product().collect_vec();
    let factor = |point: &[usize], term: &[usize], operand: &Tensor| {
        let index = term.iter().zip(operand.shape()).map(|(&label, &extent)| point[label] % extent);
        i64::from_scalar(operand.get(&index.collect_vec()).unwrap())
    };
    let shape = output.iter().map(|&label| extents[label]).collect_vec();
    let element = |index: &[usize]| -> i64 {
        let hits =
            points.iter().filter(|point| output.iter().map(|&label| &point[label]).eq(index));
        hits.map(|point| {
            terms.iter().zip(operands).map(|(t, x)| factor(point, t, x)).product::<i64>()
        })
        .sum()
    };
    Tensor::from_fn(shape, element).unwrap()
}

fn random_path(rng: &mut Rng, mut operands: usize) -> Vec<Vec<usize>> {
    let mut path = Vec::new();
    while operands > 1 {
        let mut step = (0..operands).collect_vec();
        rng.shuffle(&mut step);
        step.truncate(rng.usize(1..=operands));
        operands -= step.len() - 1;
        path.push(step);
    }
    path
}

#[test]
fn einsum_agrees_with_its_definition_in_every_order() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let sizes = [(); 5].map(|()| [0, 1, 2, 2, 2, 3, 3, 3][rng.usize(..8)]);
        let term = |rng: &mut Rng| (0..rng.usize(..4)).map(|_| rng.usize(..5)).collect_vec();
        let terms = (0..rng.usize(1..6)).map(|_| term(rng)).collect_vec();
        let output =
            term(rng).into_iter().filter(|label| terms.concat().contains(label)).collect_vec();

        let mut extents = [1; 5];
        let mut operands = Vec::new();
        for term in &terms {
            let own = sizes.map(|size| if rng.u8(..5) == 0 { 1 } else { size });
            term.iter().filter(|&&l| own[l] != 1).for_each(|&label| extents[label] = own[label]);
            let shape = term.iter().map(|&label| own[label]).collect_vec();
            operands.push(Tensor::from_fn(shape, |_| rng.i64(-5..=5)).unwrap());
        }
        let expected = naive(&terms, &output, &extents, &operands);

        let ranks = terms.iter().map(Vec::len).collect_vec();
        let (spec, _) = Notation::from_labels(terms, Some(output)).resolve(&ranks).unwrap();
        for order in [Order::Auto, Order::LeftToRight, Order::Path(random_path(rng, ranks.len()))] {
            let op = Op::Einsum { spec: spec.clone(), order, semiring: Semiring::Arithmetic };
            assert_eq!(interp::eval(&op, &operands).unwrap()[0], expected, "seed {seed}: {spec}");
        }
    }
}

#[test]
fn a_grid_of_a_hundred_tensors_finishes() {
    const SIDE: usize = 10;
    let edges = |(row, column): (usize, usize)| {
        let site = row * SIDE + column;
        let up = (row > 0).then(|| 2 * (site - SIDE));
        let left = (column > 0).then(|| 2 * (site - 1) + 1);
        let (down, right) =
            ((row + 1 < SIDE).then_some(2 * site), (column + 1 < SIDE).then_some(2 * site + 1));
        [up, left, down, right].into_iter().flatten().collect_vec()
    };
    let terms = (0..SIDE).cartesian_product(0..SIDE).map(edges).collect_vec();
    let ranks = terms.iter().map(Vec::len).collect_vec();
    let ones = |&rank: &usize| Tensor::from_fn(vec![2; rank], |_| 1.0).unwrap();
    let (spec, order) = Notation::from_labels(terms, None).resolve(&ranks).unwrap();
    let result = interp::eval(
        &Op::Einsum { spec, order, semiring: Semiring::Arithmetic },
        &ranks.iter().map(ones).collect_vec(),
    );
    assert_eq!(result.unwrap()[0].item::<f64>().unwrap(), 2f64.powi(180));
}

#[test]
fn a_large_scatter_counts_every_index() {
    let (len, bins) = (100_000, 8);
    let indices = Tensor::from_fn([len], |at| (at[0] % bins) as i64).unwrap();
    let (counts, ones) = (Tensor::zeros(DType::I32, [bins]), Tensor::from_fn([len], |_| 1_i32));
    let combine = Region::binary(BinaryOp::Add, DType::I32).unwrap();
    let op = Op::Scatter { axes: vec![Indexing { indexed: true, along: None }], combine };
    let results = interp::eval(&op, &[counts.unwrap(), ones.unwrap(), indices]).unwrap();
    assert_eq!(results[0].to_vec::<i32>().unwrap(), vec![12_500; bins]);
}

#[test]
fn eval_refuses_what_does_not_fit() {
    let zeros = |dtype, len| Tensor::zeros(dtype, [len]).unwrap();
    let kind = |op, args: &[Tensor]| interp::eval(&op, args).unwrap_err().kind();
    let add = || Op::Binary(BinaryOp::Add);
    assert_eq!(kind(add(), &[zeros(DType::F32, 2)]), ErrorKind::Shape);
    assert_eq!(kind(add(), &[zeros(DType::F32, 2), zeros(DType::I8, 2)]), ErrorKind::Type);
    assert_eq!(kind(add(), &[zeros(DType::F32, 2), zeros(DType::F32, 3)]), ErrorKind::Guard);
    assert_eq!(kind(Op::Size(Dim::named("n")), &[]), ErrorKind::Shape);
    assert_eq!(kind(Op::Iota { shape: vec![Dim::from(-1)], axis: 0 }, &[]), ErrorKind::Guard);
    assert_eq!(kind(Op::Concat { axis: 1 }, &[zeros(DType::F32, 2)]), ErrorKind::Axis);
    let check = Op::Check { message: "no".into() };
    assert_eq!(kind(check, &[Tensor::scalar(false)]), ErrorKind::Check);
    let huge = Op::Iota { shape: vec![Dim::from(1_i64 << 59)], axis: 0 };
    assert_eq!(kind(huge, &[]), ErrorKind::OutOfMemory);
}
