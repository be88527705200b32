//! Elementwise ops. Operands and result share one shape, and operands share one dtype: the
//! frontend makes every broadcast and promotion explicit, so no pass has to infer one.

use tfc_runtime::{DType, Kind, Scalar};

use Kind::{Bool, Complex, Float, Signed, Unsigned};

const ANY: &[Kind] = &[Bool, Signed, Unsigned, Float, Complex];
const NUMBERS: &[Kind] = &[Signed, Unsigned, Float, Complex];
const ORDERED: &[Kind] = &[Bool, Signed, Unsigned, Float];
const BITS: &[Kind] = &[Bool, Signed, Unsigned];
const INTEGERS: &[Kind] = &[Signed, Unsigned];
const FLOATS: &[Kind] = &[Float];
const INEXACT: &[Kind] = &[Float, Complex];

/// Declares a family of ops, each with its meaning, its name in text and the dtypes it accepts.
macro_rules! ops {
    ($(#[$about:meta])* $family:ident { $($(#[$doc:meta])* $op:ident $name:literal $kinds:expr,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $family {
            $($(#[$doc])* $op,)*
        }

        impl $family {
            /// Every op of the family.
            pub const ALL: &[Self] = &[$(Self::$op),*];

            /// The name in the text form.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$op => $name,)*
                }
            }

            /// The op with this name in the text form.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|op| op.name() == name)
            }

            /// Whether the op is defined on operands of `dtype`.
            pub fn accepts(self, dtype: DType) -> bool {
                match self {
                    $(Self::$op => $kinds.contains(&dtype.kind()),)*
                }
            }
        }
    };
}

ops! {
    /// An elementwise op with one operand.
    UnaryOp {
        /// `-x`. Integers wrap.
        Neg "neg" NUMBERS,
        /// `|x|`, which is real for a complex operand. The least signed integer stays as it is.
        Abs "abs" NUMBERS,
        /// Logical or bitwise negation.
        Not "not" BITS,
        /// The complex conjugate; a real number stays as it is.
        Conj "conj" NUMBERS,
        /// The real part.
        Real "real" NUMBERS,
        /// The imaginary part; zero for a real number.
        Imag "imag" NUMBERS,
        /// Rounds down.
        Floor "floor" FLOATS,
        /// Rounds up.
        Ceil "ceil" FLOATS,
        /// The square root; NaN below zero.
        Sqrt "sqrt" FLOATS,
        /// `e^x`. Overflows to infinity.
        Exp "exp" INEXACT,
        /// The natural logarithm; NaN below zero.
        Log "log" FLOATS,
        /// The sine.
        Sin "sin" FLOATS,
        /// The cosine.
        Cos "cos" FLOATS,
        /// The hyperbolic tangent.
        Tanh "tanh" FLOATS,
    }
}

ops! {
    /// An elementwise op with two operands and a result of the same dtype. Integers wrap.
    BinaryOp {
        /// `a + b`; for bool, or.
        Add "add" ANY,
        /// `a - b`
        Sub "sub" NUMBERS,
        /// `a * b`; for bool, and.
        Mul "mul" ANY,
        /// `a / b`. Integers truncate, and `x / 0` has all bits set.
        Div "div" NUMBERS,
        /// The remainder of `div`; `x % 0` is `x`.
        Rem "rem" INTEGERS,
        /// The larger. A NaN wins, and +0 is larger than -0.
        Max "max" ORDERED,
        /// The smaller. A NaN wins, and -0 is smaller than +0.
        Min "min" ORDERED,
        /// Logical or bitwise and.
        And "and" BITS,
        /// Logical or bitwise or.
        Or "or" BITS,
        /// Logical or bitwise exclusive or.
        Xor "xor" BITS,
    }
}

ops! {
    /// An elementwise comparison, which gives bool. Only `ne` holds for a NaN.
    CompareOp {
        /// `a == b`
        Eq "eq" ANY,
        /// `a != b`
        Ne "ne" ANY,
        /// `a < b`
        Lt "lt" ORDERED,
        /// `a <= b`
        Le "le" ORDERED,
        /// `a > b`
        Gt "gt" ORDERED,
        /// `a >= b`
        Ge "ge" ORDERED,
    }
}

ops! {
    /// How a reduction combines elements, in an order that it is free to choose.
    Combiner {
        /// The sum. Simplification turns it into an einsum, so that ordering sees it.
        Sum "sum" ANY,
        /// The product.
        Product "product" ANY,
        /// The largest; for bool, any.
        Max "max" ORDERED,
        /// The smallest; for bool, all.
        Min "min" ORDERED,
    }
}

impl UnaryOp {
    /// The dtype of the result for an operand of `dtype`.
    pub fn result(self, dtype: DType) -> DType {
        match self {
            Self::Abs | Self::Real | Self::Imag => dtype.real(),
            _ => dtype,
        }
    }
}

impl Combiner {
    /// The op that joins two partial results.
    pub fn op(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }

    /// The result of reducing no elements.
    pub fn identity(self, dtype: DType) -> Scalar {
        let identity = match self {
            Self::Sum => Scalar::Int(0),
            Self::Product => Scalar::Int(1),
            Self::Max if dtype == DType::Bool => Scalar::Bool(false),
            // Casts from floats saturate, which gives an integer dtype's extremes.
            Self::Max => Scalar::Float(f64::NEG_INFINITY),
            Self::Min => Scalar::Float(f64::INFINITY),
        };
        identity.cast(dtype)
    }
}

/// The dtype in which reductions and einsums over `dtype` do their arithmetic.
pub fn accumulator(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}
