//! What calls allocate: nothing, for `call_into` once its version is compiled. This is a process of
//! its own, with one test, because it counts the allocations of every thread.

mod storage;

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use tfc::{
    Binding, DType, Dim, ErrorKind, Spec, Static, Tensor, Tree, Value, cond, jit, scan, while_loop,
};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's obligations are those of `System`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Tree)]
struct Model<T = Tensor> {
    factors: Vec<T>,
    named: BTreeMap<String, T>,
}

/// The number of allocations that `work` makes.
fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.load(Ordering::Relaxed);
    work();
    ALLOCATIONS.load(Ordering::Relaxed) - before
}

#[test]
fn calls_allocate_only_what_they_must() {
    with_every_kind_of_argument();
    with_any_number_of_iterations();
    with_a_precomputed_product();
    storage::check();
    with_a_workspace_from_the_first_call();
}

fn with_a_workspace_from_the_first_call() {
    let function = jit(|terms: Vec<Value>| {
        let sum = terms[1..].iter().fold(terms[0], |sum, &term| sum + term);
        sum.matmul(sum.t())
    });
    let spec = Spec::new(DType::F32, (Dim::named("m"), Dim::named("n")));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gram.tfcx");
    function.lower(vec![spec; 40]).unwrap().compile().unwrap().save(&path).unwrap();
    // SAFETY: the artifact was written just above.
    let code = unsafe { tfc_runtime::Executable::load(&path) }.unwrap();
    let code = code.with_threads(NonZeroUsize::MIN);

    let inputs = vec![Tensor::from_fn([50, 60], |_| 1.0_f32).unwrap(); 40];
    let mut outputs = code.new_outputs(&inputs).unwrap();
    let mut workspace = vec![0; code.workspace_bytes(&inputs).unwrap()];
    let pool = tfc_runtime::pool::stats();
    let call = || code.call_with_workspace(&inputs, &mut outputs, &mut workspace).unwrap();
    assert_eq!(allocations(call), 0);
    assert_eq!(tfc_runtime::pool::stats(), pool);
    assert_eq!(outputs[0].to_vec::<f32>().unwrap(), [96_000.0; 2500]);

    let error = code.call_with_workspace(&inputs, &mut outputs, &mut workspace[1..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.to_string().ends_with(&format!("needs at least {}", workspace.len())));
}

fn with_a_precomputed_product() {
    let filled = |value: f32| Tensor::from_fn([8, 8], |_| value).unwrap();
    let weights = Binding::new("weights", filled(1.0)).unwrap();
    let captured = weights.clone();
    let function = jit(move |x: Value| x + Value::from(&captured).matmul(&captured));
    let x = filled(0.0);
    let mut output = function.call(&x).unwrap();
    weights.replace(filled(2.0)).unwrap();
    function.call_into(&x, &mut output).unwrap();
    assert_eq!(allocations(|| function.call_into(&x, &mut output).unwrap()), 0);
    assert_eq!(output, filled(32.0));
}

fn with_any_number_of_iterations() {
    let function = jit(|(rows, steps): (Value, Value)| {
        let step = |(i, x): (Value, Value)| {
            let (sum, _) = scan(x, rows, |sum, row| (sum + row, ()));
            (i + 1, cond((i % 2).equal(0), || sum, || x.flip(0)))
        };
        while_loop((0.into(), rows.index(0, 0)), |(i, _): (Value, Value)| i.less(steps), step).1
    });
    let rows = Tensor::from_fn([5, 3], |_| 1_i32).unwrap();
    let mut output = function.call((&rows, 1)).unwrap();
    function.call_into((&rows, 1), &mut output).unwrap();
    assert_eq!(allocations(|| function.call_into((&rows, 1000), &mut output).unwrap()), 0);
    assert_eq!(output.to_vec::<i32>().unwrap(), [2501; 3]);
}

fn with_every_kind_of_argument() {
    let ones = |shape: &[usize]| Tensor::from_fn(shape, |_| 1.0_f32).unwrap();
    let bias = Binding::new("bias", ones(&[1, 1, 1, 1, 1, 8])).unwrap();
    let function = jit(move |(model, rate, n, _): (Model<Value>, Value, Dim, Static<String>)| {
        let product = model.factors.iter().fold(model.named["x"], |x, &w| x.matmul(w) / 8);
        vec![product * rate + &bias, Value::iota([n], 0)]
    });
    let transposed = ones(&[8, 8]).permute([1, 0]).unwrap();
    let model = Model { factors: vec![transposed; 70], named: [("x".into(), ones(&[8]))].into() };
    let tag = Static("static".to_owned());

    let mut outputs = function.call((&model, 0.0, 3, &tag)).unwrap();
    function.call_into((&model, 1.0, 3, &tag), &mut outputs).unwrap();
    for rate in [2.0, 3.0] {
        let call = || function.call_into((&model, rate, 3, &tag), &mut outputs).unwrap();
        assert_eq!(allocations(call), 0);
    }
    assert_eq!(outputs[0].to_vec::<f32>().unwrap(), [4.0; 8]);
}
