//! The ops that several tests use.

use std::cell::RefCell;

use tfc::extension::{Call, Guards, Kernel, View, ViewMut, register};
use tfc::{DType, Error, ErrorKind, ExtensionOp, Result, Spec, Value};

pub fn register_all() -> Result<()> {
    register::<Sort>()?;
    register::<Add>()?;
    register::<Root>()?;
    register::<Negative>()?;
    register::<Log>()
}

/// Gives a vector's elements in order and, unless it is `Values`, their old positions.
#[derive(PartialEq)]
pub enum Sort {
    Both,
    Values,
}

impl Kernel for Sort {
    const FAMILY: &str = "test.sort.v2";

    fn payload(&self) -> Vec<u8> {
        if *self == Self::Values { b"values".into() } else { Vec::new() }
    }

    fn from_payload(payload: &[u8]) -> Result<Self> {
        match payload {
            b"" => Ok(Self::Both),
            b"values" => Ok(Self::Values),
            _ => Err(Error::new(ErrorKind::Format, "unknown payload")),
        }
    }

    fn run(&self, operands: &[View], results: &mut [ViewMut], _: &Call) -> Result<()> {
        let x = operands[0].as_slice::<f64>()?;
        let values = results[0].as_mut_slice()?;
        values.copy_from_slice(x);
        values.sort_by(f64::total_cmp);
        if *self == Self::Both {
            let positions = results[1].as_mut_slice::<i64>()?;
            positions.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
            positions.sort_by(|&a, &b| x[a as usize].total_cmp(&x[b as usize]));
        }
        Ok(())
    }
}

impl ExtensionOp for Sort {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        let [x] = operands else { return Err(Error::new(ErrorKind::Shape, "it takes a vector")) };
        let positions = (*self == Self::Both).then(|| Spec::new(DType::I64, x.shape()));
        Ok([x.clone()].into_iter().chain(positions).collect())
    }

    fn narrow(&self, used: &[bool]) -> Option<(Self, Vec<usize>)> {
        (used == [true, false]).then(|| (Self::Values, vec![0]))
    }

    fn jvp(&self, x: &[Value], _: &[Value], dx: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        let [_, positions] = Self::Both.apply([x[0]]);
        let moved = dx[0].map(|dx| dx.index_select(0, positions));
        Some(if *self == Self::Both { vec![moved, None] } else { vec![moved] })
    }
}

/// Implements [`Kernel`] for a unit struct.
macro_rules! kernel {
    ($op:ident, $family:literal $(, $run:expr)?) => {
        pub struct $op;

        impl Kernel for $op {
            const FAMILY: &str = $family;

            fn from_payload(_: &[u8]) -> Result<Self> {
                Ok(Self)
            }

            $(fn run(&self, operands: &[View], results: &mut [ViewMut], _: &Call) -> Result<()> {
                let run: fn(&[View], &mut [ViewMut]) -> Result<()> = $run;
                run(operands, results)
            })?
        }
    };
}
pub(crate) use kernel;

// Adds the second operand, reversed, to the first, in place. The two sharing memory would show.
kernel!(Add, "test.add.v1", |operands, results| {
    let pairs = results[0].as_mut_slice::<f64>()?.iter_mut();
    pairs.zip(operands[0].as_slice::<f64>()?.iter().rev()).for_each(|(sum, x)| *sum += x);
    Ok(())
});

impl ExtensionOp for Add {
    fn results(&self, operands: &[Spec], guards: &mut Guards) -> Result<Vec<Spec>> {
        let [a, b] = [0, 1].map(|position| operands[position].shape()[0]);
        guards.equal(a, b, "the lengths are {lhs} and {rhs}");
        Ok(vec![operands[0].clone()])
    }

    fn updates(&self, _: usize) -> Option<usize> {
        Some(0)
    }
}

// Square roots. A negative number is an error, and a NaN a panic.
kernel!(Root, "test.root.v1", |operands, results| {
    for (root, &x) in
        results[0].as_mut_slice::<f64>()?.iter_mut().zip(operands[0].as_slice::<f64>()?)
    {
        assert!(!x.is_nan(), "met {x}");
        if x < 0.0 {
            return Err(Error::new(ErrorKind::Check, format!("{x} is negative")));
        }
        *root = x.sqrt();
    }
    Ok(())
});

impl ExtensionOp for Root {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(operands.to_vec())
    }
}

// Whether each element is below zero.
kernel!(Negative, "test.negative.v1", |operands, results| {
    let pairs = results[0].as_mut_slice::<bool>()?.iter_mut().zip(operands[0].as_slice::<f64>()?);
    pairs.for_each(|(flag, &x)| *flag = x < 0.0);
    Ok(())
});

impl ExtensionOp for Negative {
    fn results(&self, operands: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(vec![Spec::new(DType::Bool, operands[0].shape())])
    }
}

thread_local! {
    /// A kernel runs on the thread that makes the call.
    pub static LOG: RefCell<Vec<String>> = RefCell::default();
}

/// Writes its payload and its operands to [`LOG`].
pub struct Log(pub Vec<u8>);

impl Kernel for Log {
    const FAMILY: &str = "test.log.v1";

    fn payload(&self) -> Vec<u8> {
        self.0.clone()
    }

    fn from_payload(payload: &[u8]) -> Result<Self> {
        Ok(Self(payload.into()))
    }

    fn run(&self, operands: &[View], _: &mut [ViewMut], _: &Call) -> Result<()> {
        let operands = operands.iter().map(View::as_slice::<f64>).collect::<Result<Vec<_>>>()?;
        let line = format!("{} {:?}", self.0.escape_ascii(), operands.concat());
        LOG.with_borrow_mut(|log| log.push(line));
        Ok(())
    }
}

impl ExtensionOp for Log {
    fn results(&self, _: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
        Ok(Vec::new())
    }

    fn has_effect(&self) -> bool {
        true
    }
}
