//! A straight run of launches as one loop over constant descriptors, which keeps host code small.
//!
//! A descriptor is a length and then that many pairs, one for each word of a [`Launch`] and its
//! operands. The word is a run-time value that the first of the pair picks, plus the second.

use std::mem::offset_of;

use indexmap::IndexSet;
use tfc_ir::Dim;
use tfc_ir::kernel::{Address, Base};
use tfc_runtime::abi::{Context, Functions, Launch};

use crate::frame::Frame;
use crate::kernels::{Dispatch, Place};
use crate::loops::V;
use crate::module::Word;

/// A word that is known only at run time.
#[derive(PartialEq, Eq, Hash)]
enum Value {
    Image,
    Place(Place),
}

/// Generates `dispatches`, where `locate` gives the address of a place.
pub(super) fn launch_all<'a>(
    frame: &Frame<'a>,
    dispatches: &[Dispatch<Place>],
    locate: &dyn Fn(Place) -> V<'a>,
) {
    let Some(most_operands) = dispatches.iter().map(|dispatch| dispatch.operands.len()).max()
    else {
        return;
    };
    let (values, words) = descriptors(dispatches);
    let code = frame.code;
    let table = code.stack(8 * values.len());
    for (index, value) in values.into_iter().enumerate() {
        table.at(8 * index).store(match value {
            Value::Image => frame.field(offset_of!(Context, image)),
            Value::Place(place) => locate(place),
        });
    }
    let launch = code.stack(size_of::<Launch>() + 8 * most_operands);
    let next = code.variable(frame.data(words));
    code.repeat(code.index(dispatches.len()), |_| {
        let (length, pairs) = (next.get().at(0).load_word(), next.get() + 8);
        code.repeat(length, |word| {
            let pair = pairs + word * 16;
            let value = table.word(pair.at(0).load_word()).load_word();
            launch.word(word).store(value + pair.at(8).load_word());
        });
        next.set(pairs + length * 16);
        let function = frame.functions().at(offset_of!(Functions, launch)).load_word();
        code.call(function, &[frame.context, launch]);
    });
}

fn descriptors(dispatches: &[Dispatch<Place>]) -> (IndexSet<Value>, Vec<Word>) {
    let (mut values, mut words) = (IndexSet::new(), Vec::new());
    let mut pair =
        |value: Value, offset: Word| [Word::Integer(values.insert_full(value).0 as i64), offset];
    for Dispatch { function, tasks, grain, operands } in dispatches {
        words.push(Word::Integer((size_of::<Launch>() / 8 + operands.len()) as i64));
        words.extend(pair(Value::Image, Word::Offset(*function)));
        let number = |offset: Dim| Place::Local(Address { base: Base::Null, offset });
        for place in
            [number(*tasks), number((*grain).into())].into_iter().chain(operands.iter().copied())
        {
            words.extend(match place {
                Place::Local(Address { base, offset })
                    if let Some(offset) = offset.as_constant() =>
                {
                    pair(Value::Place(Place::Local(base.into())), Word::Integer(offset))
                }
                _ => pair(Value::Place(place), Word::Integer(0)),
            });
        }
    }
    (values, words)
}
