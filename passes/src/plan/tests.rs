//! The searches against brute force and against each other, on seeded random networks.

mod search;

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::cost::Work;
use tfc_ir::{Label, Order, Target};
use tfc_runtime::{DType, ErrorKind};

use super::{Cost, Network, Tree, plan};

const MULTIPLY_ADDS: Cost = &|work| work.multiply_adds;
const CYCLES: Cost = &|work| work.cycles(DType::F64, &Target::GENERIC);

/// A network as plain numbers, which the tests price without the planner's help.
#[derive(Debug)]
struct Problem {
    inputs: Vec<BTreeSet<usize>>,
    output: BTreeSet<usize>,
    extents: Vec<f64>,
}

impl Problem {
    /// From an expression whose labels, in alphabetical order, have `extents`.
    fn parse(expression: &str, extents: &[f64]) -> Self {
        let alphabet: BTreeSet<char> = expression.chars().filter(|c| c.is_alphabetic()).collect();
        let term = |term: &str| term.chars().map(|c| alphabet.range(..c).count()).collect();
        let (inputs, output) = expression.split_once("->").unwrap();
        let inputs = inputs.split(',').map(term).collect();
        Self { inputs, output: term(output), extents: extents.to_vec() }
    }

    /// May have hyperedges, scalars, lone labels and disconnected parts.
    fn random(random: &mut Rng, tensors: usize) -> Self {
        let labels = random.usize(tensors..2 * tensors);
        let mut term = || (0..random.usize(0..5)).map(|_| random.usize(..labels)).collect();
        let inputs: Vec<BTreeSet<usize>> = (0..tensors).map(|_| term()).collect();
        let output = inputs.iter().flatten().copied().filter(|_| random.usize(..tensors) == 0);
        let output = output.collect();
        Self { inputs, output, extents: (0..labels).map(|_| random.u8(1..12).into()).collect() }
    }

    fn network(&self) -> Network {
        let term = |term: &BTreeSet<usize>| term.iter().map(|&l| Label::new(l)).collect_vec();
        let inputs = self.inputs.iter().map(term).collect_vec();
        Network::new(inputs.iter().map(Vec::as_slice), &term(&self.output), |label| {
            self.extents[label.index()]
        })
    }

    /// Plans, and checks the tree.
    fn plan(&self, order: Order, cost: Cost) -> Tree {
        let tree = plan(&self.network(), &order, cost).unwrap();
        self.check(&tree);
        tree
    }

    /// Checks that `tree` uses each node but its root exactly once.
    fn check(&self, tree: &Tree) {
        let used = tree.steps().flat_map(|(_, operands)| operands).map(|node| node.index());
        assert!(used.sorted().eq(0..2 * (self.inputs.len() - 1)), "{self:?}");
    }

    /// The labels of `term` that the output or one of `others` has.
    fn needed(&self, term: &BTreeSet<usize>, others: &[BTreeSet<usize>]) -> BTreeSet<usize> {
        let is_needed = |l: &usize| others.iter().chain([&self.output]).any(|t| t.contains(l));
        term.iter().copied().filter(is_needed).collect()
    }

    /// The least cost over every sequence of pairs.
    fn brute_force(&self, cost: Cost) -> f64 {
        let terms = (0..self.inputs.len()).map(|position| {
            let mut others = self.inputs.clone();
            self.needed(&others.remove(position), &others)
        });
        self.cheapest_sequence(&terms.collect_vec(), cost)
    }

    fn cheapest_sequence(&self, terms: &[BTreeSet<usize>], cost: Cost) -> f64 {
        let size = |term: &BTreeSet<usize>| term.iter().map(|&l| self.extents[l]).product::<f64>();
        let starting_with = |(i, j)| {
            let mut rest = terms.to_vec();
            let (right, left) = (rest.remove(j), rest.remove(i));
            let all = &left | &right;
            let result = self.needed(&all, &rest);
            let elements = size(&left) + size(&right) + size(&result);
            rest.push(result);
            cost(Work { multiply_adds: size(&all), elements }) + self.cheapest_sequence(&rest, cost)
        };
        (0..terms.len()).tuple_combinations().map(starting_with).reduce(f64::min).unwrap_or(0.0)
    }
}

fn steps(tree: &Tree) -> Vec<[usize; 2]> {
    tree.steps().map(|(_, operands)| operands.map(|node| node.index())).collect()
}

#[test]
fn saturation_and_exact_search_match_brute_force() {
    let mut random = Rng::with_seed(1);
    for tensors in (1..=6).cycle().take(48) {
        let problem = Problem::random(&mut random, tensors);
        let cost = if random.bool() { MULTIPLY_ADDS } else { CYCLES };
        let least = problem.brute_force(cost);
        for order in [Order::Auto, Order::Optimal] {
            assert_eq!(problem.plan(order, cost).cost(cost), least, "{problem:?}");
        }
    }
}

#[test]
fn saturation_is_exact_up_to_its_limit() {
    let mut random = Rng::with_seed(2);
    for tensors in [7, 7, 8, 8] {
        let problem = Problem::random(&mut random, tensors);
        let cost = |order| problem.plan(order, CYCLES).cost(CYCLES);
        assert_eq!(cost(Order::Auto), cost(Order::Optimal), "{problem:?}");
    }
}

#[test]
fn auto_is_repeatable_and_never_worse_than_a_plain_order() {
    let mut random = Rng::with_seed(3);
    for tensors in [9, 12, 20, 40, 70] {
        let problem = Problem::random(&mut random, tensors);
        let auto = problem.plan(Order::Auto, CYCLES);
        assert_eq!(steps(&auto), steps(&problem.plan(Order::Auto, CYCLES)));
        for order in [Order::Greedy, Order::LeftToRight] {
            let plain = problem.plan(order, CYCLES).cost(CYCLES);
            assert!(auto.cost(CYCLES) <= plain * (1.0 + 1e-12), "{problem:?}");
        }
    }
}

#[test]
fn auto_finds_what_greedy_misses() {
    let mut random = Rng::with_seed(4);
    let problem = Problem {
        inputs: (0..12).map(|matrix| [matrix, matrix + 1].into()).collect(),
        output: [0, 12].into(),
        extents: (0..13).map(|_| random.u16(2..1000).into()).collect(),
    };
    let cost = |order| problem.plan(order, CYCLES).cost(CYCLES);
    assert!(cost(Order::Greedy) > 1.1 * cost(Order::Optimal));
    assert!(cost(Order::Auto) < 1.01 * cost(Order::Optimal));
}

#[test]
fn a_long_chain_with_a_batch_label_stays_narrow() {
    const LENGTH: usize = 2000;
    let batch = LENGTH + 1;
    let problem = Problem {
        inputs: (0..LENGTH).map(|matrix| [batch, matrix, matrix + 1].into()).collect(),
        output: [batch, 0, LENGTH].into(),
        extents: vec![2.0; LENGTH + 2],
    };
    for order in [Order::Auto, Order::Greedy, Order::LeftToRight] {
        assert_eq!(problem.plan(order, CYCLES).largest(), 8.0);
    }
}

#[test]
fn an_intermediate_may_be_larger_than_every_operand() {
    let problem = Problem::parse("abc,cfd,dbe,efa->", &[20.0; 6]);
    let tree = problem.plan(Order::Auto, CYCLES);
    assert_eq!(tree.largest(), 160_000.0);
    assert!(tree.cost(MULTIPLY_ADDS) < 6.6e6);
}

#[test]
fn costs_may_outgrow_64_bits() {
    let problem = Problem::parse("ij,jk,k->i", &[2f64.powi(22); 3]);
    assert!(problem.plan(Order::LeftToRight, CYCLES).cost(MULTIPLY_ADDS) > 2f64.powi(66));
    for order in [Order::Auto, Order::Greedy, Order::Optimal] {
        assert_eq!(problem.plan(order, CYCLES).cost(MULTIPLY_ADDS), 2f64.powi(45));
    }
}

#[test]
fn a_scale_joins_the_smaller_operand() {
    let problem = Problem::parse("bgk,bkd,bk->bgd", &[64.0, 128.0, 8.0, 4096.0]);
    for order in [Order::Auto, Order::Optimal] {
        let tree = problem.plan(order, CYCLES);
        assert_eq!(steps(&tree)[0], [0, 2]);
        assert_eq!(tree.largest(), 2_097_152.0);
    }
}

#[test]
fn a_path_is_followed_and_its_wide_steps_are_ordered() {
    let problem = Problem::parse("ab,bc,cd,d->a", &[100.0; 4]);
    let follow = |path: &[&[usize]]| {
        steps(&problem.plan(Order::Path(path.iter().map(|step| step.to_vec()).collect()), CYCLES))
    };
    assert_eq!(follow(&[&[0, 1], &[0, 2], &[0, 1]]), [[0, 1], [2, 4], [3, 5]]);
    assert_eq!(follow(&[&[0], &[0, 1, 2], &[0, 1]]), [[2, 3], [1, 4], [0, 5]]);
}

#[test]
fn exact_search_refuses_a_large_network() {
    let network = Problem::random(&mut Rng::with_seed(5), 17).network();
    let refusal = plan(&network, &Order::Optimal, CYCLES).unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::Unsupported);
    assert!(refusal.message.contains("at most 16 operands, but this einsum has 17"));
}
