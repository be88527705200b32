//! Donated inputs: which results take their memory, and that the results are the same.

use tfc::{
    Binding, DType, Dim, Executable, Spec, Tensor, Tree, Value, concat, cond, for_loop, grad, jit,
};

use crate::{on_each_backend, ones};

/// Small whole numbers, whose sums and products are exact.
fn numbers(shape: &[usize], seed: usize) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    Tensor::from_fn(shape, |_| f32::from(rng.i8(-3..=3))).unwrap()
}

/// For each result, the position of the input whose memory it takes when all are donated. The results
/// must be those of a call that lends them, and near the interpreter's.
#[track_caller]
fn donors<const N: usize, const M: usize>(
    function: fn([Value; N]) -> [Value; M],
    shapes: [&[usize]; N],
) -> [Option<usize>; M] {
    let inputs = || std::array::from_fn::<_, N, _>(|i| numbers(shapes[i], i));
    let [interpreted, native] = on_each_backend(jit(function));
    let (lent, donated) = (inputs(), inputs());
    let addresses = donated.each_ref().map(Tensor::as_ptr);
    let (results, expected) = (native.call(donated).unwrap(), native.call(&lent).unwrap());
    assert!(lent == inputs() && results == expected);
    assert_eq!(native.cache_stats().misses, 1);
    for (result, judged) in results.iter().zip(interpreted.call(inputs()).unwrap()) {
        let mut pairs =
            result.as_slice::<f32>().unwrap().iter().zip(judged.as_slice::<f32>().unwrap());
        assert!(pairs.all(|(a, b)| (a - b).abs() <= 1e-5 * b.abs().max(1.0)));
    }
    results.map(|result| addresses.iter().position(|&address| address == result.as_ptr()))
}

const SQUARE: &[usize] = &[67, 67];

#[test]
fn a_result_replaces_what_it_reads_point_by_point() {
    assert_eq!(donors(|[p, g]| [p - 0.5 * g], [&[100_003], &[100_003]]), [Some(0)]);
    assert_eq!(donors(|[a, b, p]| [p - a.matmul(b)], [&[67, 300], &[300, 67], SQUARE]), [Some(2)]);
    assert_eq!(donors(|[m, p]| [p + m.sum(0)], [&[40_000, 7], &[7]]), [Some(1)]);
    assert_eq!(donors(|[p, g]| [p + g.t()], [SQUARE; 2]), [Some(0)]);
    assert_eq!(donors(|[p, a, b]| [p - concat(0, [a, b])], [&[99], &[49], &[50]]), [Some(0)]);
    assert_eq!(donors(|[x]| [x.softmax(1)], [&[1001, 300]]), [Some(0)]);
}

#[test]
fn a_result_takes_an_input_that_is_no_longer_read() {
    assert_eq!(donors(|[x, w]| [x.matmul(w).relu().matmul(w)], [SQUARE; 2]), [Some(0)]);
    assert_eq!(donors(|[_, x]| [x.flip(0)], [SQUARE; 2]), [Some(0)]);
    assert_eq!(donors(|[x, y]| [y, x, x], [SQUARE; 2]), [Some(1), Some(0), None]);
}

#[test]
fn a_result_never_takes_what_is_still_to_be_read() {
    assert_eq!(donors(|[x]| [x + x.t()], [SQUARE]), [None]);
    assert_eq!(donors(|[x]| [x.flip(1)], [SQUARE]), [None]);
    assert_eq!(donors(|[x]| [x - x.index(0, 0)], [SQUARE]), [None]);
    assert_eq!(donors(|[x]| [x + x.matmul(x)], [SQUARE]), [None]);
    assert_eq!(donors(|[x]| [concat(0, [x.slice(0, 1..), x.slice(0, ..1)])], [SQUARE]), [None]);
    assert_eq!(
        donors(|[x]| [x.slice(0, tfc::Slice::step(.., 2)).dilate(0, 1, 9)], [SQUARE]),
        [None]
    );
    assert_eq!(
        donors(|[x]| [x.index_select(0, x.index(0, 0).abs().cast(DType::I32))], [SQUARE]),
        [None]
    );
    assert_eq!(donors(|[x]| [for_loop(3, x, |_, x| x.t() + 1)], [SQUARE]), [None]);
    assert_eq!(donors(|[x]| [cond(x.sum_all().less(1e9), || x.t(), || x)], [SQUARE]), [None]);
    let both = |[x]: [Value; 1]| {
        let y = (x + 1).cumsum(0);
        [y, y.matmul(x)]
    };
    assert_eq!(donors(both, [SQUARE]), [None, None]);
}

#[test]
fn slices_are_updated_in_place() {
    let once = |[cache, row, at]: [Value; 3]| {
        let cache = cache.dynamic_update_slice([at.abs().cast(DType::I64), 0.into()], row);
        [cache, cache.sum(0)]
    };
    assert_eq!(donors(once, [&[500, 8], &[1, 8], &[]]), [Some(0), None]);
    let in_a_loop = |[cache, row]: [Value; 2]| {
        [for_loop(9, cache, |i, cache| cache.dynamic_update_slice([i, 0.into()], row + i))]
    };
    assert_eq!(donors(in_a_loop, [&[500, 8], &[1, 8]]), [Some(0)]);
    let from_its_start = |[cache]: [Value; 1]| {
        let row = |i| cache.dynamic_slice([i, Value::from(0)], [1, 8]);
        [for_loop(9, cache, |i, next| next.dynamic_update_slice([i + 1, 0.into()], row(i)))]
    };
    assert_eq!(donors(from_its_start, [&[500, 8]]), [None]);
}

fn addresses(tree: &impl Tree<Leaf = Tensor>) -> Vec<(String, *const u8)> {
    tree.leaves().into_iter().map(|(name, tensor)| (name, tensor.as_ptr())).collect()
}

#[derive(Clone, Tree)]
struct Layer<T = Tensor> {
    w: T,
    b: T,
}

#[test]
fn an_optimiser_step_keeps_every_parameter_where_it_is() {
    type Layers = Vec<Layer<Value>>;
    let step = jit(|(layers, speeds, x, rate): (Layers, Option<Layers>, Value, Value)| {
        let loss = |layers: Layers| {
            let y = layers.iter().rfold(x, |x, layer| (x.matmul(layer.w) + layer.b).tanh());
            (y * y).sum_all()
        };
        let slope = grad(loss)(layers.clone());
        let speeds = speeds.map(|speeds| speeds.zip_map(&slope, |v, g| 0.9 * v + g));
        (layers.zip_map(speeds.as_ref().unwrap_or(&slope), |p, g| p - rate * g), speeds)
    });
    for (batch, width, has_speeds) in
        [(5, 8, false), (48, 48, false), (48, 48, true), (900, 200, false)]
    {
        let layer = |seed| Layer { w: numbers(&[width, width], seed), b: numbers(&[width], seed) };
        let layers = || (0..3).map(layer).collect::<Vec<_>>();
        let (state, x) = ((layers(), has_speeds.then(layers)), numbers(&[batch, width], 9));
        let expected = step.call((&state.0, &state.1, &x, 0.5)).unwrap();
        let before = addresses(&state);
        let next = step.call((state.0, state.1, &x, 0.5)).unwrap();
        assert!(next.leaves() == expected.leaves());
        assert_eq!(addresses(&next), before, "for width {width}");
    }
}

#[test]
fn a_tensor_that_another_views_is_left_alone() {
    let negate = jit(|x: Value| -x);
    let x = ones::<f32>([4, 4]);
    assert_ne!(negate.call(x.clone()).unwrap().as_ptr(), x.as_ptr());
    negate.call(x.index(0, 1).unwrap()).unwrap();
    let [twice] = jit(|[a, b]: [Value; 2]| [a + b.t()]).call([x.clone(), x.clone()]).unwrap();
    assert_eq!((x, twice.to_vec::<f32>().unwrap()), (ones::<f32>([4, 4]), vec![2.0; 16]));

    let gain = Binding::new("gain", ones::<f32>([4])).unwrap();
    let scaled = jit(move |rate: Value| rate * &gain);
    for _ in 0..2 {
        assert_eq!(
            scaled.call(Tensor::scalar(3.0_f32)).unwrap().to_vec::<f32>().unwrap(),
            [3.0; 4]
        );
    }
}

#[test]
fn executables_and_artifacts_take_donations_of_the_right_size() {
    let spec = |size| Spec::new(DType::F32, [Dim::named(size)]);
    let captured = ones::<f32>([]);
    let function = jit(move |(_, x): (Value, Value)| x.flip(0) + &captured);
    let compiled = function.lower((spec("m"), spec("n"))).unwrap().compile().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flip.tfcx");
    compiled.save(&path).unwrap();
    // SAFETY: the artifact was written just above.
    let (loaded, alone) = unsafe {
        (Executable::load(&path).unwrap(), tfc_runtime::Executable::load(&path).unwrap())
    };
    assert!(alone.may_overwrite(0, 0) && !alone.may_overwrite(1, 0));

    let calls: [&dyn Fn(Vec<Tensor>) -> tfc::Result<Vec<Tensor>>; 3] =
        [&|all| compiled.call_donating(all), &|all| loaded.call_donating(all), &|all| {
            alone.call_donating(all)
        }];
    for (call, length) in itertools::iproduct!(calls, [5, 6]) {
        let (spare, x) = (ones::<f32>([length]), ones::<f32>([5]));
        let address = spare.as_ptr();
        let results = call(vec![spare, x]).unwrap();
        assert_eq!(results[0].to_vec::<f32>().unwrap(), [2.0; 5]);
        assert_eq!(results[0].as_ptr() == address, length == 5);
    }
}
