//! Trees of arguments and results, and captured tensors.

use std::collections::{BTreeMap, HashMap};

use tfc::{Binding, DType, Jit, Tensor, Tree, Value, jit};

use crate::{assert_says, ones, tensor};

#[derive(Tree, Clone, Debug, PartialEq)]
struct Layer<T = Tensor> {
    w: T,
    b: Option<T>,
}

#[derive(Tree, Clone, Debug, PartialEq)]
struct Model<T = Tensor> {
    layers: Vec<Layer<T>>,
    ends: Ends<T>,
}

#[derive(Tree, Clone, Debug, PartialEq)]
struct Ends<T>([T; 1], (T,));

fn model() -> Model {
    let number = Tensor::scalar::<f32>;
    let layers =
        vec![Layer { w: number(1.0), b: Some(number(2.0)) }, Layer { w: number(3.0), b: None }];
    Model { layers, ends: Ends([number(4.0)], (number(5.0),)) }
}

#[test]
fn leaf_paths_name_the_parameters() {
    let paths = ["layers.0.w", "layers.0.b", "layers.1.w", "ends.0.0", "ends.1.0"];
    assert!(model().leaves().iter().map(|(path, _)| path).eq(paths));
    let signature = jit(|model: Model<Value>| model).lower(model()).unwrap().signature();
    assert!(signature.inputs().iter().map(|port| port.name()).eq(paths));

    let nested = jit(|(model, _): (Model<Value>, Value)| model).lower((model(), 1.0)).unwrap();
    assert_eq!(nested.signature().inputs()[0].name(), "arg0.layers.0.w");
    assert_eq!(nested.signature().inputs()[5].name(), "arg1");
}

#[test]
fn a_function_stored_in_a_struct_updates_a_tree() {
    struct Trainer {
        step: Jit<(Model<Value>, Value), Model<Value>>,
    }
    let step = jit(|(model, rate): (Model<Value>, Value)| {
        let slope = model.map(|p| 2.0 * p);
        model.zip_map(slope, |p, g| p - rate * g)
    });
    let trainer = Trainer { step };
    let updated = trainer.step.call((trainer.step.call((model(), 0.25)).unwrap(), 1.0)).unwrap();
    assert_eq!(updated, model().map(|p| Tensor::scalar(-p.item::<f32>().unwrap() / 2.0)));
    assert_eq!(trainer.step.cache_stats().misses, 1);
}

#[test]
fn maps_are_walked_by_key() {
    let entries = || ["b", "c", "a"].map(|key| (key.to_owned(), Tensor::scalar(key.as_bytes()[0])));
    let sorted = jit(|map: HashMap<String, Value>| BTreeMap::from_iter(map));
    assert_eq!(sorted.call(HashMap::from(entries())).unwrap(), BTreeMap::from(entries()));
    let signature = sorted.lower(HashMap::from(entries())).unwrap().signature();
    assert!(signature.inputs().iter().map(|port| port.name()).eq(["a", "b", "c"]));

    let hashed = jit(|map: BTreeMap<String, Value>| HashMap::<_, _>::from_iter(map));
    assert_eq!(hashed.call(BTreeMap::from(entries())).unwrap(), HashMap::from(entries()));
    let other_key = hashed.call(BTreeMap::from(entries().map(|(key, x)| (key + "!", x)))).unwrap();
    assert!(other_key.contains_key("a!"));
}

#[test]
fn structure_is_part_of_the_cache_key() {
    let weigh =
        jit(|(a, b): (Option<Value>, Option<Value>)| a.unwrap_or(b.unwrap_or(0.into()) * 2));
    assert_eq!(weigh.call((Some(1), None::<i32>)).unwrap(), Tensor::scalar(1_i64));
    assert_eq!(weigh.call((None::<i32>, Some(1))).unwrap(), Tensor::scalar(2_i64));
}

#[test]
fn zipping_unequal_trees_is_an_error_of_the_trace() {
    let add = jit(|(a, b): (Vec<Value>, Vec<Value>)| a.zip_map(b, |a, b| a + b));
    assert_says(add.call((vec![1, 2], &[3][..])), "they have 2 and 1 leaves");
}

#[test]
fn a_captured_tensor_is_one_parameter() {
    let weights = tensor("f64[2, 2] [[1, 2], [3, 4]]").permute([1, 0]).unwrap();
    let twice = jit(move |x: Value| x.matmul(&weights).matmul(&weights));
    assert_eq!(twice.call(tensor("f64[2] [1, 0]")).unwrap(), tensor("f64[2] [7, 15]"));
    let program = twice.lower(ones::<f64>([2])).unwrap();
    assert_eq!(program.to_string().matches("%captured:").count(), 1);
    assert!(!program.to_string().contains("captured_"));
    assert_eq!(program.signature().inputs().len(), 1);
}

#[test]
fn a_binding_is_replaced_without_compiling() {
    let bias = Binding::new("bias", tensor("f32[2] [1, 2]")).unwrap();
    let captured = bias.clone();
    let shift = jit(move |x: Value| x + &captured);
    assert_eq!(shift.call(10).unwrap(), tensor("f32[2] [11, 12]"));
    bias.replace(tensor("f32[2] [3, 4]").step_by(0, -1).unwrap()).unwrap();
    assert_eq!(shift.call(10).unwrap(), tensor("f32[2] [14, 13]"));
    assert_eq!(shift.cache_stats().misses, 1);
    let wider = Tensor::zeros(DType::F32, [3]).unwrap();
    assert_says(bias.replace(wider), "bias is bound as f32[2], and cannot become f32[3]");
}

#[test]
fn bindings_may_share_a_name() {
    let [a, b] = [1, 2].map(|x| Binding::new("arg", Tensor::scalar(x)).unwrap());
    assert_eq!(jit(move |x: Value| x * &a - &b).call(10).unwrap(), Tensor::scalar(8));
}
