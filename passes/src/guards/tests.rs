//! The prover against plain evaluation on small integers, and what it is expected to see.

use itertools::{Itertools, iproduct};
use tfc_ir::{Dim, DimComparison, DimOp, DimStep, Relation, text};

use super::bounds::{Congruence, Interval};
use super::egraph::{Sizes, Term};
use super::rules::{Operation, RULES};
use super::{Prover, Verdict, contradictory};

const OPS: [DimOp; 6] =
    [DimOp::Add, DimOp::Mul, DimOp::FloorDiv, DimOp::Mod, DimOp::Min, DimOp::Max];

const SYMBOLS: [&str; 3] = ["a", "b", "c"];

/// Values for the [`SYMBOLS`].
type Point = [i64; 3];

fn points() -> impl Iterator<Item = Point> {
    iproduct!(0..9, 0..6, 0..4).map(Point::from)
}

fn value(size: Dim, point: Point) -> i64 {
    size.fold(&mut |step| match step {
        DimStep::Constant(value) => value,
        DimStep::Symbol(symbol) => point[SYMBOLS.iter().position(|&s| s == symbol.name()).unwrap()],
        DimStep::Apply(op, a, b) => op.eval(a, b).unwrap(),
        DimStep::Overflow => panic!("small sizes do not overflow"),
    })
}

fn holds(relation: Relation, point: Point) -> bool {
    let [lhs, rhs] = [relation.lhs, relation.rhs].map(|side| value(side, point).into());
    Relation { lhs, rhs, ..relation }.decide().unwrap()
}

/// Relations as `.tfc` has them, separated by commas and spaces: `a == b,  b < 4`.
fn relations(list: &str) -> Vec<Relation> {
    let parse = |relation: &str| {
        let source = format!("func @f(%x: i8[a, b, c, d]) {{\nguard {relation}\nreturn\n}}");
        let function = text::parse(&source, "f.tfc").unwrap();
        function.guards().first().unwrap_or_else(|| panic!("{relation} is plainly true")).relation
    };
    list.split(",  ").filter(|relation| !relation.is_empty()).map(parse).collect()
}

fn verdict(facts: &[Relation], goal: Relation) -> Verdict {
    let mut prover = Prover::default();
    facts.iter().for_each(|&fact| prover.facts.push(fact));
    prover.judge(goal)
}

#[test]
fn intervals_hold_every_result() {
    let ends = || (-3..=3).map(Some).chain([None]);
    let intervals = iproduct!(ends(), ends()).filter_map(|(low, high)| {
        let above = low.map_or(Interval::ALL, Interval::at_least);
        above.meet(high.map_or(Interval::ALL, Interval::at_most))
    });
    let intervals = intervals.collect_vec();
    let members = |of: Interval| (-6..=6).chain([-999, 999]).filter(move |&x| of.contains(x));
    for (op, &a, &b) in iproduct!(OPS, &intervals, &intervals) {
        let results = Interval::apply(op, a, b);
        for (x, y) in iproduct!(members(a), members(b)) {
            assert!(results.contains(op.eval(x, y).unwrap()), "{op:?} of {x} {a:?}, {y} {b:?}");
        }
    }
}

#[test]
fn congruences_hold_every_result() {
    let classes = iproduct!(0..=6_i64, -4..=5_i64).filter(|&(m, r)| m == 0 || (0..m).contains(&r));
    let classes = classes.collect_vec();
    let members = |(modulus, residue): (i64, i64)| (-3..=3).map(move |k| residue + k * modulus);
    let has = |set: Congruence, x: i64| set.meet(Congruence::new(0, x)).is_some();
    for (&p, &q) in iproduct!(&classes, &classes) {
        let [a, b] = [p, q].map(|(modulus, residue)| Congruence::new(modulus, residue));
        for (op, x, y) in iproduct!(OPS, members(p), members(q)) {
            let result = op.eval(x, y).unwrap();
            assert!(has(Congruence::apply(op, a, b), result), "{op:?} of {x} {a:?}, {y} {b:?}");
        }
        for x in -40..=40 {
            assert_eq!(a.meet(b).is_some_and(|both| has(both, x)), has(a, x) && has(b, x));
        }
    }
}

#[test]
fn every_rule_fires_and_is_true_of_small_integers() {
    let [a, b, c] = SYMBOLS.map(Dim::named);
    let divisors = [-2, -1, 0, 1, 2, 4].map(Dim::from);
    let divisors = [&divisors[..], &[b, b - 2, b * 2, -b, b + 1]].concat();
    let nested = iproduct!([DimOp::FloorDiv, DimOp::Mod], &divisors)
        .map(|(op, &divisor)| Dim::apply(op, a - 4, divisor));
    let dividends = [a, a - 4, a * 2 - 6, a * 4 + c, a * b, a * b - c, (a - 3) * (b + 1), -a * b];
    let dividends = dividends.into_iter().chain(nested).collect_vec();

    let mut fired = vec![0; RULES.len()];
    for facts in ["", "1 <= b", "a <= 1,  2 <= b", "a <= 2,  2 <= b", "a % 4 == 3", "b <= 1"] {
        let facts = relations(facts);
        let allowed = points().filter(|&at| facts.iter().all(|&f| holds(f, at))).collect_vec();
        for (&op, &x, &y) in iproduct!(&OPS[2..], &dividends, &divisors) {
            let size = Dim::apply(op, x, y);
            let sizes = Sizes::assuming(&[&facts[..], &[Relation::at_most(size, size)]].concat());
            for (_, term) in sizes.terms() {
                let Term::Apply(op, [a, b]) = term else { continue };
                for (index, rule) in RULES.iter().enumerate() {
                    let Some(new) = rule(Operation { sizes: &sizes, op, a, b }) else { continue };
                    fired[index] += 1;
                    let [a, b] = [a, b].map(|class| sizes.known(class).form);
                    for &at in &allowed {
                        let old = op.eval(value(a, at), value(b, at));
                        assert_eq!(old, Some(value(new, at)), "{op:?}({a}, {b}) = {new} at {at:?}");
                    }
                }
            }
        }
    }
    assert!(!fired.contains(&0), "{fired:?}");
}

fn random_size(random: &mut fastrand::Rng, depth: usize) -> Dim {
    match random.usize(..if depth == 0 { 3 } else { 8 }) {
        0 => random.i64(-2..7).into(),
        1 | 2 => Dim::named(SYMBOLS[random.usize(..3)]),
        _ => {
            let [a, b] = [(); 2].map(|()| random_size(random, depth - 1));
            Dim::apply(OPS[random.usize(..OPS.len())], a, b)
        }
    }
}

fn random_relation(random: &mut fastrand::Rng) -> Relation {
    use DimComparison::{Eq, Le, Lt, Ne};
    let [lhs, rhs] = [random.usize(1..4), 1].map(|depth| random_size(random, depth));
    Relation { lhs, comparison: [Eq, Ne, Lt, Le][random.usize(..4)], rhs }
}

/// A verdict seldom asks this, since a witness comes first.
#[test]
fn relations_that_hold_at_some_point_are_not_contradictory() {
    let mut random = fastrand::Rng::with_seed(0);
    let points = points().collect_vec();
    for _ in 0..1000 {
        let at = points[random.usize(..points.len())];
        let true_one = |_| {
            let relation = random_relation(&mut random);
            if holds(relation, at) { relation } else { relation.negated() }
        };
        let relations = (0..4).map(true_one).collect_vec();
        assert!(!contradictory(&relations), "{relations:?} hold at {at:?}");
    }
}

#[test]
fn an_indicator_is_one_where_its_relation_holds() {
    let mut random = fastrand::Rng::with_seed(0);
    for relation in (0..50).map(|_| random_relation(&mut random)) {
        let indicator = relation.indicator();
        assert!(points().all(|at| value(indicator, at) == i64::from(holds(relation, at))));
    }
}

#[test]
fn verdicts_on_random_guards_agree_with_evaluation() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut implied, mut refuted) = (0, 0);
    for _ in 0..400 {
        let mut prover = Prover::default();
        for _ in 0..6 {
            let goal = random_relation(&mut random);
            let (by, expected) = match prover.judge(goal) {
                Verdict::Implied(by) => (by, true),
                Verdict::Refuted(by) => (by, false),
                Verdict::Unknown => {
                    assert_eq!(goal.decide(), None, "{goal}");
                    prover.facts.push(goal);
                    continue;
                }
            };
            *(if expected { &mut implied } else { &mut refuted }) += usize::from(!by.is_empty());
            for at in points().filter(|&at| by.iter().all(|&fact| holds(fact, at))) {
                assert_eq!(holds(goal, at), expected, "{goal} at {at:?}, given {by:?}");
            }
        }
    }
    assert!(implied > 50 && refuted > 50, "{implied} implied, {refuted} refuted");
}

#[test]
fn what_follows_is_proved_from_just_the_facts_that_it_needs() {
    for (facts, goal) in [
        ("", "min(3, b) <= b"),
        ("", "min(a, b) + max(a, b) == a + b"),
        ("", "0 <= b - min(3, b)"),
        ("", "max(b - 1, 0) + min(1, b) == b"),
        ("", "a // 2 + (a + 1) // 2 == a"),
        ("", "a // 2 // 3 == a // 6"),
        ("", "a % 12 % 4 == a % 4"),
        ("", "a // b * b + a % b == a"),
        ("", "a // b <= a"),
        ("", "a * b // b * b == a * b"),
        ("", "2 * a != 2 * b + 1"),
        ("a == b,  b == c", "a == c"),
        ("a == b", "a * c // 7 == b * c // 7"),
        ("a <= b,  b < c", "a != c"),
        ("a <= b,  b <= a", "a == b"),
        ("a <= b", "min(a, b) == a"),
        ("a <= b", "a * c <= b * c"),
        ("a <= b", "a // 3 <= b // 3"),
        ("a % 4 == 0", "a % 2 == 0"),
        ("a % 4 == 0", "a // 2 % 2 == 0"),
        ("a % 4 == 0", "a * b == a // 4 * 4 * b"),
        ("a % 2 == 0,  a % 3 == 0", "a % 6 == 0"),
        ("a % 8 == 0,  a != 0", "8 <= a"),
        ("a == a // 100 * 100", "a % 10 == 0"),
        ("a == b * c", "a * d == b * c * d"),
        ("a == b * c,  0 < c", "a // c == b"),
        ("b != 0", "a % b < b"),
        ("0 <= a - 1,  1 <= b", "1 <= a * b"),
        ("3 <= b", "min(3, b) * a == 3 * a"),
    ] {
        let (facts, goal) = (relations(facts), relations(goal)[0]);
        let all = [&facts[..], &relations("a != d + 50")].concat();
        assert_eq!(verdict(&all, goal), Verdict::Implied(facts.clone()), "{goal}");
        assert_eq!(verdict(&all, goal.negated()), Verdict::Refuted(facts), "{goal}");
    }
}

#[test]
fn what_fails_for_some_sizes_is_not_proved() {
    for (facts, goal) in [
        ("", "a != 1"),
        ("", "(24 * a + 21) // 22 == 24 * a // 22"),
        ("", "a == a // 100 * 100"),
        ("", "a * b // b == a"),
        ("", "a % b < b"),
        ("a * c == b * c", "a == b"),
        ("a < b", "a * c < b * c"),
        ("a <= 4611686018427387904", "a * a <= 9223372036854775807"),
        ("4611686018427387904 <= a", "a * a * b != a * a * a"),
    ] {
        assert_eq!(verdict(&relations(facts), relations(goal)[0]), Verdict::Unknown, "{goal}");
    }
}

#[test]
fn each_of_thousands_of_guards_is_judged() {
    let size = |index: usize| Dim::named(&format!("n{index}"));
    let mut prover = Prover::default();
    for index in 1..2000 {
        let link = Relation::equal(size(0), size(index));
        assert_eq!(prover.judge(link), Verdict::Unknown);
        prover.facts.push(link);
    }
    for index in 2..2000 {
        let by = [index - 1, index].map(|index| Relation::equal(size(0), size(index)));
        let goal = Relation::equal(size(index - 1), size(index));
        assert_eq!(prover.judge(goal), Verdict::Implied(by.to_vec()));
    }
}
