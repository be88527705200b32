//! The ops that hold regions: `linalg.generic`, and those of `scf`.

use itertools::{Itertools, chain};
use tfc_ir::{Dim, TensorType};

use super::code::{Code, list};
use super::scalar::{Scalar, Type};
use super::tensor::{Tensor, Value};

/// For each axis of an operand, the loop that runs along it, or `None` if it stays at index 0.
pub type Map = Vec<Option<usize>>;

/// Takes a point and a state, and gives the next state.
type AtPoint<'f, 'a> = dyn Fn(&[Scalar<'a>], Vec<Value<'a>>) -> Vec<Value<'a>> + 'f;

/// The map of an operand that has one axis for each of so many loops.
pub fn identity(loops: usize) -> Map {
    (0..loops).map(Some).collect()
}

/// The loops of a `linalg.generic`. Those that its results lack are reductions.
pub struct Nest {
    pub loops: Vec<String>,
    /// The map of the results.
    pub output: Map,
}

impl Nest {
    /// So many loops, called `d0`, `d1` and so on.
    pub fn new(loops: usize, output: Map) -> Self {
        Self { loops: (0..loops).map(|number| format!("d{number}")).collect(), output }
    }

    fn affine_map(&self, map: &Map) -> String {
        let axes = list(map.iter().map(|axis| axis.map_or("0", |number| &self.loops[number])));
        format!("affine_map<({}) -> ({axes})>", list(&self.loops))
    }
}

/// `%a, %b : A, B`, or nothing.
pub fn typed(values: &[Value]) -> String {
    match values {
        [] => String::new(),
        _ => format!("{} : {}", list(values), types(values)),
    }
}

fn types(values: &[Value]) -> String {
    list(values.iter().map(Value::ty))
}

/// `%a, %b = `, or nothing.
fn assigned(results: &[Value]) -> String {
    if results.is_empty() { String::new() } else { format!("{} = ", list(results)) }
}

/// `%a = %x, %b = %y`
fn bindings(params: &[Value], values: &[Value]) -> String {
    list(params.iter().zip(values).map(|(param, value)| format!("{param} = {value}")))
}

fn twins<'a>(values: &[Value<'a>]) -> Vec<Value<'a>> {
    values.iter().map(Value::twin).collect()
}

impl Code {
    /// Updates `outs` at each point of `nest` to what `body` makes of the elements of `ins` and
    /// `outs` there.
    pub fn generic<'a>(
        &'a self,
        nest: &Nest,
        ins: &[(Value<'a>, Map)],
        outs: &[Tensor<'a>],
        body: impl FnOnce(&[Scalar<'a>], &[Scalar<'a>]) -> Vec<Scalar<'a>>,
    ) -> Vec<Value<'a>> {
        let (tensors, maps): (Vec<_>, Vec<_>) =
            ins.iter().filter(|(value, _)| matches!(value, Value::Tensor(_))).cloned().unzip();
        let maps = chain(&maps, outs.iter().map(|_| &nest.output));
        let kinds = (0..nest.loops.len()).map(|number| match nest.output.contains(&Some(number)) {
            true => "\"parallel\"",
            false => "\"reduction\"",
        });
        let mut params = Vec::new();
        let mut param = |tensor: &Tensor, wish| {
            let ty = Type::Of(tensor.ty.dtype);
            params.push(Scalar { code: self, name: self.fresh(), ty }.named(wish));
            params[params.len() - 1]
        };
        let items = ins.iter().map(|(value, _)| match value {
            Value::Scalar(scalar) => *scalar,
            Value::Tensor(tensor) => param(tensor, "in"),
        });
        let items = items.collect_vec();
        let totals = outs.iter().map(|out| param(out, "out")).collect_vec();

        let outs = outs.iter().cloned().map(Value::Tensor).collect_vec();
        let results = twins(&outs);
        let ins = if tensors.is_empty() { "".into() } else { format!("ins({}) ", typed(&tensors)) };
        self.line(format_args!(
            "{}linalg.generic {{\n    indexing_maps = [{}],\n    iterator_types = [{}]}}\n    \
             {ins}outs({}) {{\n^bb0({}):",
            assigned(&results),
            list(maps.map(|map| nest.affine_map(map))),
            list(kinds),
            typed(&outs),
            list(params.iter().map(|param| format!("{param}: {}", param.ty))),
        ));
        self.nested(|| {
            let elements = body(&items, &totals).into_iter().map(Value::Scalar).collect_vec();
            self.line(format_args!("linalg.yield {}", typed(&elements)));
        });
        self.line(format_args!("}} -> ({})", types(&results)));
        results.iter().map(|result| result.tensor().value()).collect()
    }

    /// Values of `types`, which have one shape, whose elements `body` makes from those of `ins`.
    pub fn tabulate<'a>(
        &'a self,
        types: &[TensorType],
        ins: &[(Value<'a>, Map)],
        body: impl FnOnce(&[Scalar<'a>]) -> Vec<Scalar<'a>>,
    ) -> Vec<Value<'a>> {
        let rank = types[0].rank();
        if rank == 0 {
            let items = ins.iter().map(|(value, _)| value.scalar()).collect_vec();
            return body(&items).into_iter().map(Value::Scalar).collect();
        }
        let outs = types.iter().map(|ty| self.empty(ty)).collect_vec();
        self.generic(&Nest::new(rank, identity(rank)), ins, &outs, |items, _| body(items))
    }

    /// The value of type `ty` whose elements `body` makes from those of `ins`, which have its shape.
    pub fn map<'a>(
        &'a self,
        ty: &TensorType,
        ins: &[Value<'a>],
        body: impl FnOnce(&[Scalar<'a>]) -> Scalar<'a>,
    ) -> Value<'a> {
        let ins = ins.iter().map(|value| (value.with_shape(&ty.shape), identity(ty.rank())));
        let types = std::slice::from_ref(ty);
        self.tabulate(types, &ins.collect_vec(), |items| vec![body(items)]).remove(0)
    }

    /// The index along `axis` of the `linalg.generic` whose body is being written.
    pub fn position(&self, axis: usize) -> Scalar<'_> {
        self.scalar(Type::Index, format_args!("linalg.index {axis} : index"))
    }

    /// What is left of `state` after `body` has replaced it for each index below `count`, in order.
    pub fn for_each<'a>(
        &'a self,
        count: Dim,
        state: Vec<Value<'a>>,
        body: impl FnOnce(Scalar<'a>, Vec<Value<'a>>) -> Vec<Value<'a>>,
    ) -> Vec<Value<'a>> {
        let index = Scalar { code: self, name: self.fresh(), ty: Type::Index }.named("i");
        let (params, results) = (twins(&state), twins(&state));
        let (start, end, step) = (self.index(0), self.size(count), self.index(1));
        let carried = match &state[..] {
            [] => String::new(),
            _ => format!(" iter_args({}) -> ({})", bindings(&params, &state), types(&state)),
        };
        let head = assigned(&results);
        self.line(format_args!("{head}scf.for {index} = {start} to {end} step {step}{carried} {{"));
        self.yielding(&results, || body(index, params));
        self.line("}");
        results
    }

    /// As [`for_each`](Self::for_each), for the points of `shape` in row-major order.
    pub fn for_each_point<'a>(
        &'a self,
        shape: &[Dim],
        state: Vec<Value<'a>>,
        body: &AtPoint<'_, 'a>,
    ) -> Vec<Value<'a>> {
        let Some((&count, inner)) = shape.split_first() else { return body(&[], state) };
        self.for_each(count, state, |index, state| {
            self.for_each_point(inner, state, &|rest, state| {
                body(&[&[index], rest].concat(), state)
            })
        })
    }

    /// Defines `results` as what `arm` gives for the value of `condition`.
    pub fn branch<'a>(
        &'a self,
        condition: Scalar<'a>,
        results: Vec<Value<'a>>,
        arm: impl Fn(bool) -> Vec<Value<'a>>,
    ) -> Vec<Value<'a>> {
        let (head, types) = (assigned(&results), types(&results));
        self.line(format_args!("{head}scf.if {condition} -> ({types}) {{"));
        self.yielding(&results, || arm(true));
        self.line("} else {");
        self.yielding(&results, || arm(false));
        self.line("}");
        results
    }

    /// What is left of `state` after `body` has replaced it for as long as `condition` held.
    pub fn repeat<'a>(
        &'a self,
        state: &[Value<'a>],
        condition: impl FnOnce(&[Value<'a>]) -> Scalar<'a>,
        body: impl FnOnce(&[Value<'a>]) -> Vec<Value<'a>>,
    ) -> Vec<Value<'a>> {
        let [before, after, results] = [state; 3].map(twins);
        let (head, start, types) = (assigned(&results), bindings(&before, state), types(state));
        self.line(format_args!("{head}scf.while ({start}) : ({types}) -> ({types}) {{"));
        self.nested(|| {
            let verdict = condition(&before);
            self.line(format!("scf.condition({verdict}) {}", typed(&before)).trim_end());
        });
        let params = list(after.iter().map(|param| format!("{param}: {}", param.ty())));
        self.line(format_args!("}} do {{\n^bb0({params}):"));
        self.yielding(&results, || body(&after));
        self.line("}");
        results
    }

    /// Writes a block that yields what `write` gives, with the types of `results`.
    fn yielding<'a>(&'a self, results: &[Value<'a>], write: impl FnOnce() -> Vec<Value<'a>>) {
        self.nested(|| {
            let values = write().into_iter().zip(results);
            let values = values.map(|(value, to)| value.with_shape(to.shape())).collect_vec();
            self.line(format!("scf.yield {}", typed(&values)).trim_end());
        });
    }
}
