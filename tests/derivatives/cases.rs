//! The table of functions whose derivatives are checked. Each part takes `f64` or `c128`.

use itertools::iproduct;
use tfc::{
    Along, DType, Program, Slice, Tensor, Value, checkpoint, concat, cond, custom_jvp, custom_vjp,
    einsum, fold, for_loop, grad, scan, scan_reverse, stack, stop_gradient, while_loop,
};
use tfc_ir::{BinaryOp, Combiner, UnaryOp};

use crate::harness::{Case, Input};

/// A part of the table.
struct Table {
    dtype: DType,
    cases: Vec<Case>,
}

impl Table {
    fn new(dtype: DType) -> Self {
        Self { dtype, cases: Vec::new() }
    }

    fn any(&self, shape: &[usize]) -> Input {
        Input::any(self.dtype, shape)
    }

    /// A function of tensors of these `shapes`.
    fn add<const N: usize>(
        &mut self,
        name: &str,
        shapes: [&[usize]; N],
        f: fn([Value; N]) -> Value,
    ) {
        self.add_on(name, shapes.map(|shape| self.any(shape)), f);
    }

    fn add_on<const N: usize>(
        &mut self,
        name: &str,
        inputs: [Input; N],
        f: fn([Value; N]) -> Value,
    ) {
        let name = format!("{name} over {}", self.dtype);
        self.cases.push(Case::new(name, inputs, move |x| vec![f(x.try_into().unwrap())]));
    }

    /// A function that returns `%y`, in whose text `T` stands for the dtype.
    fn add_text(&mut self, params: &str, body: &str, inputs: impl Into<Vec<Input>>) {
        let source = format!("func @f({params}) {{\n{body}\nreturn %y\n}}");
        let source = source.replace('T', &self.dtype.to_string());
        let program = Program::parse(&source, "case.tfc").unwrap();
        self.cases.push(Case::new(source, inputs, move |x| program.inline(x.iter().copied())));
    }
}

fn indices(shape: &[usize], from: i32, to: i32) -> Input {
    Input::within(DType::I64, shape, from.into()..to.into())
}

pub fn elementwise(dtype: DType) -> Vec<Case> {
    use UnaryOp::*;
    let mut table = Table::new(dtype);
    for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(dtype)) {
        let input = match op {
            Sqrt | Rsqrt | Log if dtype.is_float() => Input::within(dtype, &[7], 0.2..3.0),
            Acosh if dtype.is_float() => Input::within(dtype, &[7], 1.2..3.0),
            // A complex function is checked beyond its branch points too.
            _ if dtype.is_complex() && op != Tan => Input::within(dtype, &[7], -2.0..2.0),
            _ => table.any(&[7]),
        };
        table.add_text("%x: T[n]", &format!("%y = {} %x", op.name()), [input]);
    }
    for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(dtype)) {
        let first = if op == BinaryOp::Pow {
            Input::within(dtype, &[7], 0.2..2.0)
        } else {
            table.any(&[7])
        };
        let body = format!("%y = {} %a, %b", op.name());
        table.add_text("%a: T[n], %b: T[n]", &body, [first, table.any(&[7])]);
    }
    table.add("constant powers", [&[5]], |[x]| x.pow(2.0) + x.pow(3) + x.pow(0) + x.pow(-1.0));
    table.add("one side constant", [&[5]], |[x]| (2.0 - x) / 3.0 + 1.0 / x + x.maximum(0.1));
    table.add("select", [&[5], &[5]], |[a, b]| a.less(b).select(a * b, b.exp()));
    table.add("widening", [&[5]], |[x]| x.cast(DType::C128).exp());
    table.add("narrowing", [&[5]], |[x]| x.exp().cast(DType::F64));
    table.add("through integers", [&[5]], |[x]| x * (x * 10).cast(DType::I32));
    if dtype.is_float() {
        table.add_text("%x: T[n]", "%y = bitcast %x to T", [table.any(&[3])]);
        table.add("floor division", [&[5], &[5]], |[a, b]| a % b + a.floor_div(b));
    }
    table.cases
}

pub fn views(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    table.add("reshape", [&[2, 3, 4]], |[x]| x.sin().reshape((x.dim(2), -1)));
    table.add("transpose", [&[2, 3, 4]], |[x]| x.sin().transpose([2, 0, 1]));
    table.add("broadcast", [&[3, 1], &[2, 3, 4], &[]], |[a, b, c]| a * b * c);
    table.add("broadcast to nothing", [&[1], &[0]], |[a, b]| a * b);
    table.add("slice", [&[7, 4]], |[x]| x.slice(0, Slice::new(1, -2)).slice(1, 1..).exp());
    table.add("strided slice", [&[8]], |[x]| x.slice(0, Slice::step(1.., 3)).exp());
    table.add("backward slice", [&[8, 3]], |[x]| x.slice(0, Slice::step(.., -3)).flip(1).exp());
    table.add("empty slice", [&[3]], |[x]| {
        concat(0, [x.slice(0, 5..), x.slice(0, Slice::step(7.., 2)), x])
    });
    table.add("slice of nothing", [&[0, 2]], |[x]| x.slice(0, Slice::step(.., -2)));
    table.add("concat", [&[2, 3], &[2, 0], &[2, 4]], |[a, b, c]| {
        concat(1, [a, b, Value::zeros(a.dtype(), a.shape()), c, a]).exp()
    });
    table.add("many small slices", [&[6, 2]], |[x]| {
        (0..5).fold(x.index(0, -1), |y, row| (y * x.index(0, row)).sin())
            * x.slice(0, 9..).sum(0).exp()
    });
    table.add("stack", [&[3], &[3]], |[a, b]| stack(0, [a, b, a * b]));
    table.add("diagonal", [&[3, 3]], |[x]| x.diagonal(1, 0, 1).exp().diag(0));
    for rows in [0, 1, 3] {
        let body = "%p = pad %x, %fill low [1, 0] high [2, n] interior [2, 1]\n%y = exp %p";
        table.add_text("%x: T[n, 2], %fill: T[]", body, [table.any(&[rows, 2]), table.any(&[])]);
    }
    let body = "%y = slice %x start [9] extent [n - m]";
    table.add_text("%x: T[n], %z: T[m]", body, [table.any(&[3]), table.any(&[3])]);
    table.cases
}

pub fn indexing(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    let rows = [table.any(&[4, 3]), indices(&[6], -2, 6)];
    table.add_on("take", rows, |[x, i]| x.take([(0, i)]).exp());
    let elements = [table.any(&[4, 3]), indices(&[5, 2], -1, 5), indices(&[2], 0, 4)];
    table.add_on("take by two axes", elements, |[x, i, j]| x.take([(0, i), (1, j)]).exp());
    let rows = [table.any(&[4, 3]), indices(&[6], 0, 4)];
    table.add_on("index_select", rows, |[x, i]| x.index_select(0, i) * x.sum(0));
    for start in [-3, 1, 9] {
        let inputs = [table.any(&[5, 3]), table.any(&[2, 3]), indices(&[], start, start + 1)];
        table.add_on("dynamic slices", inputs, |[x, u, i]| {
            let starts = [i, Value::from(0)];
            x.dynamic_update_slice(starts, u * x.dynamic_slice(starts, u.shape())).exp()
        });
    }
    let windows = "%y = gather %x, %i to [m, w] axes [index + along 1]";
    table.add_text("%x: T[n], %i: i64[m, w]", windows, [table.any(&[5]), indices(&[4, 3], -2, 7)]);

    let combiners = ["add %a, %b", "", "max %a, %b", "min %b, %a", "mul %a, %b", "div %a, %b"];
    let accesses = [("index, along 1", 4), ("index + along 1, 0", 4), ("index, along 1", 0)];
    for (combiner, (axes, rows)) in iproduct!(combiners, accesses) {
        let region = match combiner {
            "" => "return %b".to_owned(),
            _ => format!("%c = {combiner}\nreturn %c"),
        };
        let body = format!(
            "%s = scatter %x, %u, %i axes [{axes}] combine (%a: T[], %b: T[]) {{\n{region}\n}}\n%y = mul %s, %s"
        );
        let updates = Input::within(dtype, &[5, 2], 0.7..1.3);
        let target = Input::within(dtype, &[rows, 3], 0.7..1.3);
        let inputs = [target, updates, indices(&[5, 2], -2, 5)];
        table.add_text("%x: T[n, k], %u: T[m, w], %i: i64[m, w]", &body, inputs);
    }
    table.cases
}

pub fn reductions(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    for combiner in Combiner::ALL.iter().filter(|combiner| combiner.accepts(dtype)) {
        let name = combiner.name();
        let forms =
            ["axes [0, 2]", "axes [1]", "axes []"].map(|axes| format!("reduce {name} %x {axes}"));
        for form in forms.into_iter().chain([format!("cumulative {name} %x axis 1")]) {
            table.add_text("%x: T[a, b, c]", &format!("%y = {form}"), [table.any(&[2, 4, 3])]);
        }
    }
    let zeros = Input::new(move |_| {
        let rows = [[0.0, 2.0, 3.0], [0.5, 0.0, 0.0], [0.0; 3]].concat();
        Tensor::from_scalars(dtype, [3, 3], rows.into_iter().map(Into::into)).unwrap()
    });
    table.add_on("products with zeros", [zeros], |[x]| x.cumprod(1) + x.prod(1) + x.prod(0));
    table.add("empty reductions", [&[0, 2]], |[x]| x.sum(0) + x.prod(0) + x.cumprod(0).sum(0));
    table.add("reversed", [&[4]], |[x]| x.cumsum(Along::reversed(0)).cumprod(Along::reversed(0)));
    table.add("Horner's rule", [&[2, 3, 4], &[]], |[x, start]| {
        fold(x, [0, 2], start, |total, item| (total * 0.5 + item).sin())
    });
    table.add("a fold with positions", [&[3, 4], &[3, 4]], |[keys, x]| {
        let start = (Value::from(-9.0), Value::from(0.0), Value::from(-1));
        let (key, x, at) = fold((keys, x, Value::iota(x.shape(), 1)), 1, start, |best, item| {
            let pick = |a, b| item.0.greater(best.0).select(a, b);
            (pick(item.0, best.0), pick(item.1, best.1), pick(item.2, best.2))
        });
        key * x + at
    });
    table.add("matmul", [&[2, 3], &[3, 4]], |[a, b]| a.matmul(b).exp());
    table.add("einsum", [&[2, 3], &[3, 3], &[3]], |[a, b, c]| einsum("ij,jk,k->i", [a, b, c]));
    table.cases
}

pub fn control(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    for taken in [0, 1] {
        let inputs = [indices(&[], taken, taken + 1), table.any(&[3]), table.any(&[3])];
        table.add_on("cond", inputs, |[p, a, b]| {
            let constant = || Value::zeros(a.dtype(), a.shape());
            let (x, y) = cond(p, || ((a * b).sin(), constant()), || (a.exp(), b * b));
            x * y + x
        });
    }
    for length in [0, 1, 4] {
        table.add("a recurrence", [&[3], &[length, 3], &[3, 3]], |[h, xs, w]| {
            let (last, all) = scan(h, xs, |h, x| {
                let next = (h.matmul(w * 0.5) + x).sin();
                (next, next * h)
            });
            all * last + last.sum_all() + all.sum_all()
        });
    }
    table.add("carries that take turns", [&[2], &[4, 2]], |[a, xs]| {
        let constant = Value::full(a.dtype(), a.shape(), 0.5);
        let step = |(a, b, c): (Value, Value, Value), x| ((b, c, (a * x).cos()), ());
        scan_reverse((constant, constant, a), xs, step).0.0
    });
    table.add("a carry that is reset", [&[2], &[3, 2]], |[a, xs]| {
        scan(a, xs, |old, x| (Value::full(a.dtype(), a.shape(), 2), old * x)).1
    });
    table.add("nested loops and branches", [&[3], &[2, 3]], |[x, rows]| {
        for_loop(3, x, |i, x| {
            let inner = || scan(x, rows, |x, row| ((x * row).sin() + x * 0.5, ())).0;
            cond((i % 2).equal(0), inner, || x * x * rows.index(0, 0))
        })
    });
    table.add("a loop over indices", [&[4], &[4]], |[x, y]| {
        for_loop(x.dim(0), y, |i, y| y.put([(0, i)], x.take([(0, i)]) * y.take([(0, i - 1)])))
    });
    table.add("a while that counts", [&[3], &[3]], |[x, w]| {
        let more = |(i, _): (Value, Value)| i.less(x.dim(0) + 1);
        while_loop((Value::from(1), x), more, |(i, x)| (i + 1, (x * w).sin() * i)).1
    });
    table.add("a while that no derivative goes through", [&[3]], |[x]| {
        let large = while_loop(x, |x| x.abs().max(..).less(10), |x| x * 2);
        x * x * large.real().floor()
    });
    table.cases
}

pub fn blocks(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    table.add("a shift that cancels", [&[3]], |[x]| {
        let shift = stop_gradient(x * x);
        (x - shift).exp() * shift.exp()
    });
    table.add("checkpoint", [&[3], &[3, 3]], |[x, w]| {
        let layer = checkpoint(|x: Value| x.matmul(w).sin());
        checkpoint(|x| layer(layer(x)))(x) * x
    });
    table.add("checkpoint in a scan", [&[3], &[4, 3]], |[h, xs]| {
        let cell = checkpoint(|(h, x): (Value, Value)| ((h * x).sin() + h, h.real().greater(0)));
        let (last, signs) = scan(h, xs, |h, x| cell((h, x)));
        last * signs
    });
    table.add("custom_jvp", [&[3], &[3]], |[x, w]| {
        custom_jvp(|x: Value| (x * w).exp(), |_, y, dx| y * w * dx)(x.sin())
    });
    table.add("custom_vjp", [&[3], &[3], &[3]], |[a, b, w]| {
        let pullback = |(a, b): (Value, Value), y: Value, dy: Value| {
            (dy * (y / a).conj(), dy * (a * w).conj() + b * 0.0)
        };
        let product = custom_vjp(|(a, b): (Value, Value)| a * b * w, pullback);
        for_loop(2, b, |_, b| product((a, b)) + 1)
    });
    table.cases
}

pub fn compositions(dtype: DType) -> Vec<Case> {
    let mut table = Table::new(dtype);
    table.add("softmax", [&[2, 4]], |[x]| x.softmax(1) + x.log_softmax(0));
    table.add("logsumexp", [&[2, 4]], |[x]| (x * 0.5).logsumexp(1));
    table.add("norms", [&[2, 4]], |[x]| x.layer_norm(1, 1e-3) * x.rms_norm(0, 1e-3));
    table.add("statistics", [&[2, 4]], |[x]| x.variance(1) * x.mean(1));
    table.add("sigmoids", [&[5]], |[x]| x.sigmoid() * x.silu() + x.gelu_tanh());
    table.add("a step of descent", [&[3], &[3]], |[x, w]| {
        for_loop(2, x, |_, x| x - 0.1 * grad(|x: Value| (x * w).sin().abs().sum_all())(x))
    });
    if dtype.is_float() {
        table.add("activations", [&[5]], |[x]| x.gelu() * x.relu() + x.clamp(-0.5, 0.5));
    }
    table.cases
}
