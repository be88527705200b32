//! A call that compiles says why. This is a process of its own because it sets the global
//! subscriber.

use std::fmt;
use std::sync::Mutex;

use tfc::{DType, Static, Tensor, Value, jit};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// The fields of the events since this was last emptied.
static FIELDS: Mutex<Vec<(&str, String)>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "tfc::jit"
    }

    fn event(&self, event: &Event) {
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            FIELDS.lock().unwrap().push((field.name(), format!("{value:?}")));
        });
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

#[test]
fn each_compilation_has_an_event_with_its_reason() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let first = jit(|(xs, _): (Vec<Value>, Static<u8>)| xs[0]).with_cache_capacity(1);
    let reason = |xs: &[&Tensor], tag| {
        first.call((xs, Static(tag))).unwrap();
        let fields = std::mem::take(&mut *FIELDS.lock().unwrap());
        let field = |wanted| Some(fields.iter().find(|(name, _)| *name == wanted)?.1.clone());
        assert!(field("function").is_none_or(|origin| origin.starts_with(file!())));
        field("reason").unwrap_or_default()
    };
    let zeros = |dtype, shape| Tensor::zeros(dtype, shape).unwrap();
    let [small, wide] = [[2, 2], [2, 3]].map(|shape| zeros(DType::F32, shape));
    let bytes = zeros(DType::U8, [2, 3]);
    let strided = zeros(DType::U8, [3, 2]).permute([1, 0]).unwrap();

    assert_eq!(reason(&[&small], 0), "first call");
    assert_eq!(reason(&[&small], 0), "");
    assert_eq!(reason(&[&wide], 0), "the shape of arg0.0 changed from f32[2, 2] to f32[2, 3]");
    assert_eq!(reason(&[&bytes], 0), "the dtype of arg0.0 changed from f32[2, 3] to u8[2, 3]");
    assert_eq!(
        reason(&[&strided], 0),
        "the layout of arg0.0 changed from u8[2, 3] to u8[2, 3] with strides [1, 2]"
    );
    assert_eq!(reason(&[&strided], 1), "the static value of arg1 changed from 0 to 1");
    assert_eq!(reason(&[&strided], 0), "its code was evicted from a cache of 1");
    assert_eq!(reason(&[&strided; 2], 0), "the length of arg0 changed from 1 to 2");
}
