//! Fixing sizes and order policies, and what every rewrite carries over.

use tfc_ir::{Diagnostic, Function, Order, Symbol, Target, interp, text, verify};
use tfc_passes::{fix_dims, optimise, with_order};
use tfc_runtime::{DType, ErrorKind, Tensor};

const PRODUCT: &str = r#"func @f(%a: f32[k], %b: f32[l]) {
  guard l % 4 != 2
  %ab = einsum "i,i->i" %a, %b
  %flat = reshape %ab to [1, k]
  return %flat
}"#;

fn parse(source: &str) -> Function {
    text::parse(source, "f.tfc").unwrap()
}

fn fix(sizes: &[(&str, usize)]) -> Result<Function, Diagnostic> {
    let sizes: Vec<_> = sizes.iter().map(|&(name, size)| (Symbol::new(name), size)).collect();
    fix_dims(&parse(PRODUCT), &sizes).inspect(|fixed| verify(fixed).unwrap())
}

#[test]
fn fixed_sizes_reach_types_ops_and_guards() {
    let fixed = fix(&[("k", 3), ("l", 3), ("k", 3)]).unwrap();
    assert!(fixed.guards().is_empty());
    assert!(fixed.to_string().contains("%flat = reshape %ab to [1, 3] : f32[1, 3]"), "{fixed}");
}

#[test]
fn a_size_fixed_to_one_does_not_stretch() {
    let refusal = fix(&[("k", 1), ("l", 3)]).unwrap_err().to_string();
    assert!(refusal.starts_with("f.tfc:3:"), "{refusal}");
    assert!(refusal.ends_with("einsum label i: axis 0 of a is 1, axis 0 of b is 3"), "{refusal}");

    let fixed = optimise(&fix(&[("k", 1)]).unwrap(), &Target::GENERIC.into()).unwrap();
    let run = |l| interp::run(&fixed, &[1, l].map(|n| Tensor::zeros(DType::F32, [n]).unwrap()));
    assert_eq!(run(1).unwrap()[0].shape(), [1, 1]);
    assert_eq!(run(3).unwrap_err().kind(), ErrorKind::Guard);
}

#[test]
fn impossible_sizes_are_refused() {
    let refusal = |sizes: &[_]| fix(sizes).unwrap_err().message;
    assert_eq!(refusal(&[("n", 4)]), "@f has no size named n: it has k, l");
    assert_eq!(refusal(&[("k", 4), ("k", 5)]), "size k is fixed to both 4 and 5");
    assert_eq!(refusal(&[("l", 6)]), "guard l % 4 != 2 fails: its sides are 2 and 2");
    assert!(refusal(&[("k", usize::MAX)]).contains("too big"));
}

#[test]
fn a_policy_replaces_every_other_and_must_fit() {
    let greedy = with_order(&parse(PRODUCT), &Order::Greedy).unwrap();
    assert!(greedy.to_string().contains("%a, %b order greedy"), "{greedy}");
    let refusal = with_order(&greedy, &Order::Path(vec![vec![0]])).unwrap_err();
    assert_eq!(refusal.message, "the path is unfinished: it leaves 2 operands");
}

#[test]
fn strides_and_spans_survive_the_pipeline() {
    let source = r#"func @f(%a: f32[2, 2] strides [1, 2], %v: f32[2]) {
      %aav = einsum "ij,jk,k->i" %a, %a, %v
      %y = tanh %aav
      return %y
    }"#;
    let optimised = optimise(&parse(source), &Target::GENERIC.into()).unwrap();
    assert_eq!(optimised.params()[0].strides, Some(vec![1, 2]));
    let lines: Vec<u32> = optimised.insts().map(|(_, inst)| inst.span.unwrap().line).collect();
    assert_eq!(lines, [2, 2, 3]);
}

#[test]
fn sizes_and_policies_reach_into_regions() {
    let source = r#"func @f(%x: i64[n], %zero: i64[]) {
      %y = scan %zero, %x length n carries 1 sequences 0 body (%total: i64[], %all: i64[n]) {
        guard n != 5
        %dot = einsum "i,i->" %all, %all
        %sum = fold %all, %dot axes [0] combine (%a: i64[], %b: i64[]) {
          %n = size n
          %next = add %a, %n
          return %next
        }
        return %sum
      }
      return %y
    }"#;
    let fixed = fix_dims(&parse(source), &[(Symbol::new("n"), 3)]).unwrap();
    let greedy = with_order(&fixed, &Order::Greedy).unwrap();
    verify(&greedy).unwrap();
    let text = greedy.to_string();
    for part in ["length 3", "%all: i64[3]", "size 3", "order greedy"] {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
    assert!(!text.contains("guard"), "{text}");
}
