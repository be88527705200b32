//! The checks for overlap against brute force. On small views they must be exact.

use fastrand::Rng;
use tfc_runtime::storage::{Allocation, Group, Reason, View};
use tfc_runtime::{DType, Tensor};

use super::{Plain, refused};

const CASES: usize = if cfg!(miri) { 60 } else { 10_000 };

/// A random view about the middle of 16 KiB.
fn random_view(rng: &mut Rng) -> Plain {
    let dtype = rng.choice([DType::U8, DType::I16, DType::F32, DType::C64, DType::C128]).unwrap();
    let offset = 8192 + rng.usize(..12) * dtype.real().size();
    Plain::random(rng, dtype, 14, offset)
}

fn memory() -> (Group, tfc_runtime::storage::ViewId) {
    let mut group = Group::new();
    let id = group.adopt(Allocation::zeroed(1 << 14).unwrap(), &View::new(DType::U8, [0])).unwrap();
    (group, id)
}

#[test]
fn a_writer_is_refused_exactly_if_two_elements_coincide() {
    let (mut rng, (mut group, memory)) = (Rng::with_seed(1), memory());
    let mut outcomes = [0; 2];
    for _ in 0..CASES {
        let plain = random_view(&mut rng);
        let id = group.view(memory, &plain.view()).unwrap();
        let refusal = group.writer(id).err().map(|error| error.reason());
        assert_eq!(refusal, plain.overlaps_itself().then_some(Reason::SelfOverlap), "{plain:?}");
        outcomes[usize::from(refusal.is_some())] += 1;
        group.remove(id).unwrap();
    }
    assert!(outcomes.iter().all(|&count| count > CASES / 30), "{outcomes:?}");
}

#[test]
fn two_writers_are_refused_exactly_if_they_share_a_byte() {
    let (mut rng, (mut group, memory)) = (Rng::with_seed(2), memory());
    let mut views = std::iter::repeat_with(|| random_view(&mut rng));
    let (mut meeting, mut interleaved) = (0, 0);
    for _ in 0..CASES {
        let [a, b] = [(); 2].map(|()| views.find(|plain| !plain.overlaps_itself()).unwrap());
        let ids = [&a, &b].map(|plain| group.view(memory, &plain.view()).unwrap());
        let refusal = group.writers(&ids).err().map(|error| error.reason());
        assert_eq!(refusal, a.meets(&b).then_some(Reason::Overlap), "{a:?} and {b:?}");
        let (a, b) = (a.byte_set(), b.byte_set());
        meeting += usize::from(refusal.is_some());
        interleaved +=
            usize::from(refusal.is_none() && a.first() < b.last() && b.first() < a.last());
        ids.into_iter().for_each(|id| drop(group.remove(id)));
    }
    assert!(meeting.min(interleaved) > CASES / 30, "{meeting} met, {interleaved} interleaved");
}

#[test]
fn the_halves_of_a_state_vector_are_apart_along_every_axis() {
    let rank = if cfg!(miri) { 6 } else { 22 };
    let mut group = Group::new();
    let state = group.join(Tensor::zeros(DType::U8, vec![2; rank]).unwrap());
    for axis in 0..rank {
        let halves = [0, 1].map(|i| group.join(group.get(state).unwrap().index(axis, i).unwrap()));
        assert_eq!(group.writers(&halves).unwrap().len(), 2);
        refused(group.writers(&[halves[1], state]), Reason::Overlap, "may overlap");
    }
}

/// The strides are a Conway–Guy set, whose subsets all have different sums. So this view does not
/// overlap itself, but no short search can show it.
#[test]
#[cfg(not(miri))]
fn a_search_that_runs_out_of_steps_refuses() {
    let mut sequence = vec![0_isize, 1];
    for n in 1..18_usize {
        let back = (2.0 * n as f64).sqrt().round() as usize;
        sequence.push(2 * sequence[n] - sequence[n - back]);
    }
    let greatest = sequence.pop().unwrap();
    let strides: Vec<_> = sequence.iter().map(|term| greatest - term).collect();
    let plain = Plain { dtype: DType::U8, shape: vec![2; 18], strides, offset: 0 };
    assert!(!plain.overlaps_itself());

    let mut group = Group::new();
    let id =
        group.adopt(Allocation::zeroed(18 * greatest as usize).unwrap(), &plain.view()).unwrap();
    refused(group.writer(id), Reason::SelfOverlap, "may lie at one address");
}
