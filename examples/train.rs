//! Trains a small language model with Adam: it embeds the last few letters, and predicts the next.
//!
//! The loss, its gradient and the update are one function. It compiles once, though each step has a
//! new batch, a new rate and a new number.

use std::process::ExitCode;

use fastrand::Rng;
use tfc::{Result, Tensor, Tree, Value, jit, value_and_grad_with_aux};

const TEXT: &[u8] =
    b"a tensor has axes and each axis has an extent. a sum over an axis removes it. \
    a product of two tensors joins their axes. the gradient of a loss has the shape of its input. ";

/// The letters that a prediction sees.
const CONTEXT: usize = 6;
const LETTERS: usize = 128;
const EMBEDDING: usize = 8;
const HIDDEN: usize = 48;
const BATCH: usize = 64;
const STEPS: i32 = 600;

#[derive(Clone, Copy, Tree)]
struct Dense<T = Tensor> {
    weight: T,
    bias: T,
}

#[derive(Clone, Copy, Tree)]
struct Model<T = Tensor> {
    embedding: T,
    layers: [Dense<T>; 2],
}

/// The parameters, with running means of their gradients and of the squares of those.
#[derive(Tree)]
struct Adam<T = Tensor> {
    model: Model<T>,
    mean: Model<T>,
    square: Model<T>,
}

impl Model {
    fn filled(mut element: impl FnMut() -> f32) -> Result<Self> {
        let mut tensor = |shape: &[usize]| Tensor::from_fn(shape, |_| element());
        let embedding = tensor(&[LETTERS, EMBEDDING])?;
        let mut dense = |from, to| -> Result<_> {
            Ok(Dense { weight: tensor(&[from, to])?, bias: tensor(&[to])? })
        };
        Ok(Self {
            embedding,
            layers: [dense(CONTEXT * EMBEDDING, HIDDEN)?, dense(HIDDEN, LETTERS)?],
        })
    }
}

impl Dense<Value> {
    fn apply(self, x: Value) -> Value {
        x.matmul(self.weight) + self.bias
    }
}

impl Model<Value> {
    /// The cross entropy of the last letter in each row, and the share that is predicted rightly.
    fn loss(self, rows: Value) -> (Value, Value) {
        let (context, next) = (rows.slice(1, ..-1), rows.slice(1, -1..));
        let embedded = self.embedding.take([(0, context)]).reshape((rows.dim(0), -1));
        let hidden = self.layers[0].apply(embedded).layer_norm(1, 1e-5).gelu();
        let logits = self.layers[1].apply(hidden);
        let is_right = logits.argmax(1).equal(next.squeeze(1));
        (-logits.log_softmax(1).gather(1, next).mean(..), is_right.mean(..))
    }
}

impl Adam<Value> {
    /// The state after the step with this `number`, which counts from 1.
    fn step(self, slope: Model<Value>, rate: Value, number: Value) -> Self {
        let [fast, slow] = [0.9, 0.999];
        let mean = self.mean.zip_map(slope, |mean, g| fast * mean + (1.0 - fast) * g);
        let square = self.square.zip_map(slope, |square, g| slow * square + (1.0 - slow) * g * g);
        let unbiased = |x: Value, decay: f64| x / (1 - Value::from(decay).pow(number));
        let direction =
            mean.zip_map(square, |m, s| unbiased(m, fast) / (unbiased(s, slow).sqrt() + 1e-8));
        Self { model: self.model.zip_map(direction, |p, d| p - rate * d), mean, square }
    }
}

fn main() -> Result<ExitCode> {
    let train = jit(|(adam, rows, rate, number): (Adam<Value>, Value, Value, Value)| {
        let (scores, slope) = value_and_grad_with_aux(|m: Model<Value>| m.loss(rows))(adam.model);
        (adam.step(slope, rate, number), scores)
    });

    let mut rng = Rng::with_seed(1);
    let (model, zeros) = (Model::filled(|| 0.2 * rng.f32() - 0.1)?, Model::filled(|| 0.0)?);
    let mut adam = Adam { model, mean: zeros.clone(), square: zeros };
    let mut losses = Vec::new();
    for number in 1..=STEPS {
        let starts: Vec<_> = (0..BATCH).map(|_| rng.usize(..TEXT.len() - CONTEXT)).collect();
        let rows = Tensor::from_fn([BATCH, CONTEXT + 1], |at| TEXT[starts[at[0]] + at[1]])?;
        let rate = 0.01 * (1.0 - f64::from(number - 1) / f64::from(STEPS));
        let (next, (loss, accuracy)) = train.call((adam, &rows, rate, number))?;
        let (loss, accuracy) = (loss.item::<f32>()?, accuracy.item::<f64>()?);
        if number == 1 || number % 100 == 0 {
            println!("step {number:3}: loss {loss:.3}, {:3.0}% right", 100.0 * accuracy);
        }
        adam = next;
        losses.push(loss);
    }

    let compilations = train.cache_stats().misses;
    println!("compilations: {compilations}");
    let has_learnt = losses[losses.len() - 1] < losses[0] / 20.0;
    Ok(if has_learnt && compilations == 1 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
