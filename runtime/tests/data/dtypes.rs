//! Names and promotion of dtypes.

use tfc_runtime::DType::{self, *};
use tfc_runtime::ErrorKind;

use crate::assert_refused;

#[test]
fn text_and_json_use_the_same_names() {
    for dtype in DType::ALL {
        let json = serde_json::to_string(&dtype).unwrap();
        assert_eq!(json, format!("\"{dtype}\""));
        assert_eq!(serde_json::from_str::<DType>(&json).unwrap(), dtype);
        assert_eq!(dtype.to_string().parse::<DType>().unwrap(), dtype);
    }
    assert_refused("float32".parse::<DType>(), ErrorKind::Syntax, "`float32`");
}

#[test]
fn pairs_promote_as_in_numpy() {
    let cases = [
        (Bool, U8, U8),
        (I8, U8, I16),
        (I64, U32, I64),
        (I8, U64, F64),
        (U8, F16, F16),
        (I16, F16, F32),
        (I32, F32, F64),
        (I8, BF16, BF16),
        (F16, BF16, F32),
        (I16, C64, C64),
        (I32, C64, C128),
        (F64, C64, C128),
    ];
    for (a, b, both) in cases {
        assert_eq!((a.promote(b), b.promote(a)), (both, both), "{a} with {b}");
    }
    assert_eq!(DType::ALL.map(|dtype| dtype.promote(dtype)), DType::ALL);
}

#[test]
fn many_dtypes_promote_at_once_and_not_in_pairs() {
    assert_eq!(I8.promote(U8).promote(F16), F32);
    assert_eq!(DType::promote_all([I8, U8, F16]), Some(F16));
    assert_eq!(DType::promote_all([I16, U16, C64]), Some(C64));
    assert_eq!(DType::promote_all([]), None);
}
