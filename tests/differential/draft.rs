//! A random function under construction, and the finished case with its inputs and right answers.
//!
//! An op is added only if [`Facts`] show that its result can be judged.

use fastrand::Rng;
use itertools::Itertools;
use tfc_ir::{
    Builder, Dim, Function, Guard, Literal, Op, Relation, Symbol, Target, TensorType, Value, interp,
};
use tfc_runtime::{DType, ErrorKind, Result, Tensor};

use crate::data::{self, Elements, one_in, pick};
use crate::exactness::{Facts, Operand};
use crate::judge::{self, Failure, Tolerance};

/// A function, and calls of it whose outcomes the interpreter has given.
pub struct Case {
    pub function: Function,
    pub target: Target,
    /// One for each result.
    pub tolerances: Vec<Tolerance>,
    pub calls: Vec<Call>,
}

pub struct Call {
    pub inputs: Vec<Tensor>,
    /// An error only where a guard fails.
    pub expected: Result<Vec<Tensor>>,
}

impl Case {
    /// Checks that `run` gives the expected outcome of each call.
    pub fn judge(&self, run: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>) -> Result<(), Failure> {
        self.calls.iter().enumerate().try_for_each(|(number, call)| {
            let tolerances = self.tolerances.iter().copied();
            match (run(&call.inputs), &call.expected) {
                (Ok(results), Ok(expected)) => judge::compare(&results, expected, tolerances),
                (Err(error), Err(_)) if error.kind() == ErrorKind::Guard => Ok(()),
                (Ok(_), Err(expected)) => Err(format!("it does not fail with `{expected}`")),
                (Err(error), _) => Err(format!("unexpected: {error}")),
            }
            .map_err(|failure| format!("run {number}: {failure}"))
        })
    }
}

/// A value, and what is known of it.
#[derive(Clone, Copy)]
pub struct Node {
    pub value: Value,
    pub facts: Facts,
}

/// A size known only at run time.
struct Size {
    symbol: Symbol,
    /// A second name that has the same value in most calls, so that ops on both need a guard.
    twin: Symbol,
    largest: usize,
}

pub struct Draft {
    pub rng: Rng,
    /// Every value so far.
    pub nodes: Vec<Node>,
    builder: Builder,
    sizes: Vec<Size>,
    /// For each parameter, what its inputs hold.
    elements: Vec<Elements>,
}

impl Draft {
    pub fn new(rng: Rng) -> Self {
        let builder = Builder::new("main");
        Self { rng, nodes: Vec::new(), builder, sizes: Vec::new(), elements: Vec::new() }
    }

    pub fn ty(&self, node: Node) -> TensorType {
        self.builder.ty(node.value).clone()
    }

    /// A new size from 0 to `largest`, with a parameter that binds it.
    pub fn symbol(&mut self, largest: usize) -> Dim {
        let [symbol, twin] =
            ["n", "m"].map(|stem| Symbol::new(&format!("{stem}{}", self.sizes.len())));
        let dtype = pick(&mut self.rng, &DType::ALL);
        self.param(TensorType::new(dtype, [symbol]), Elements::Whole(2));
        self.sizes.push(Size { symbol, twin, largest });
        symbol.into()
    }

    /// The greatest value of `dim`, which must not shrink as its symbols grow.
    pub fn largest(&self, dim: Dim) -> usize {
        let size =
            |symbol| self.sizes.iter().find(|size| [size.symbol, size.twin].contains(&symbol));
        dim.substitute(|symbol| Some(size(symbol)?.largest.into())).as_usize().unwrap()
    }

    /// A new parameter whose type is `ty` if the guards hold. A static one may have any strides.
    pub fn param(&mut self, mut ty: TensorType, elements: Elements) -> Node {
        for extent in &mut ty.shape {
            let size = self.sizes.iter().find(|size| Dim::from(size.symbol) == *extent);
            if let Some(size) = size.filter(|_| one_in(&mut self.rng, 6)) {
                *extent = size.twin.into();
            }
        }
        let strided = ty.static_shape().filter(|_| one_in(&mut self.rng, 3));
        let strides = strided.map(|shape| data::strides(&mut self.rng, &shape));
        let (name, facts) =
            (format!("p{}", self.elements.len()), Facts::given(ty.dtype, elements.bound()));
        self.elements.push(elements);
        let value = self.builder.strided_param(&name, ty, strides).unwrap();
        self.record(value, facts)
    }

    pub fn constant(&mut self, dtype: DType, shape: &[usize], elements: Elements) -> Node {
        let literal = Literal(elements.tensor(&mut self.rng, dtype, shape));
        self.source(Op::Constant(literal), Facts::given(dtype, elements.bound()))
    }

    /// Adds an op that has no operands.
    pub fn source(&mut self, op: Op, facts: Facts) -> Node {
        let value = self.builder.push(op, &[]).unwrap();
        self.record(value, facts)
    }

    /// Adds an op that has operands, unless its result could not be judged.
    pub fn push(&mut self, op: Op, args: &[Node]) -> Option<Node> {
        let operand = |&node: &Node| {
            let TensorType { dtype, shape } = self.builder.ty(node.value);
            let largest = shape.iter().map(|&extent| self.largest(extent)).collect();
            let may_be_empty = shape.iter().any(|&extent| !(extent - 1).is_non_negative());
            Operand { dtype: *dtype, largest, may_be_empty, facts: node.facts }
        };
        let facts = Facts::after(&op, &args.iter().map(operand).collect_vec())?;
        let value = self.builder.push(op, &args.iter().map(|arg| arg.value).collect_vec()).unwrap();
        Some(self.record(value, facts))
    }

    pub fn guard(&mut self, relation: Relation) {
        self.builder.guard(Guard::stated(relation)).unwrap();
    }

    /// The values that no op uses.
    pub fn unused(&self) -> Vec<Node> {
        let used = self.builder.function().insts().flat_map(|(_, inst)| &inst.args).collect_vec();
        self.nodes.iter().copied().filter(|node| !used.contains(&&node.value)).collect()
    }

    /// The case that returns `results`. If it has symbols, it is called at their largest values, at
    /// random ones, and at some that are 0 or 1 or differ from their twins.
    pub fn finish(mut self, results: &[Node]) -> Case {
        let values = results.iter().map(|node| node.value).collect();
        let function = std::mem::take(&mut self.builder).finish(values).unwrap();
        let choices: [fn(&mut Rng, usize) -> [usize; 2]; 3] = [
            |_, largest| [largest; 2],
            |rng, largest| [rng.usize(..=largest); 2],
            |rng, largest| pick(rng, &[[0, 0], [1, 1], [1, 1], [largest; 2], [1, largest]]),
        ];
        let choices = &choices[..if self.sizes.is_empty() { 1 } else { choices.len() }];
        let calls = choices.iter().map(|&choose| self.call(&function, choose)).collect();
        let tolerances = results.iter().map(|node| node.facts.tolerance()).collect();
        Case { function, target: Target::GENERIC, tolerances, calls }
    }

    /// A call in which `choose` gives the values of each symbol and its twin.
    fn call(&mut self, function: &Function, choose: fn(&mut Rng, usize) -> [usize; 2]) -> Call {
        let rng = &mut self.rng;
        let chosen =
            |size: &Size| [size.symbol, size.twin].into_iter().zip(choose(rng, size.largest));
        let sizes = self.sizes.iter().flat_map(chosen).collect_vec();
        let size = |symbol| Some(sizes.iter().find(|size| size.0 == symbol)?.1.into());
        let input = |(param, elements): (&tfc_ir::Param, &Elements)| {
            let ty = function.ty(param.value);
            let shape =
                ty.shape.iter().map(|dim| dim.substitute(size).as_usize().unwrap()).collect_vec();
            let mut distinct = shape.clone();
            param
                .strides
                .iter()
                .flatten()
                .positions(|&stride| stride == 0)
                .for_each(|axis| distinct[axis] = 1);
            elements.tensor(rng, ty.dtype, &distinct).broadcast_to(shape).unwrap()
        };
        let inputs = function.params().iter().zip(&self.elements).map(input).collect_vec();
        let inputs = judge::laid_out(function, &inputs).unwrap();
        let expected = interp::run(function, &inputs);
        if let Err(error) = &expected {
            assert_eq!(error.kind(), ErrorKind::Guard, "{error}\n{function}");
        }
        Call { inputs, expected }
    }

    fn record(&mut self, value: Value, facts: Facts) -> Node {
        self.nodes.push(Node { value, facts });
        Node { value, facts }
    }
}
