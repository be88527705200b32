//! Extension ops in `.tfc` text, and the names of families.

use tfc::extension::{Guards, Kernel, register};
use tfc::{DType, ErrorKind, ExtensionOp, Result, Spec, Value, jit};

use crate::ops::{LOG, Log, kernel};
use crate::{assert_fails, parse, tensors};

#[test]
fn any_payload_reads_back() {
    let payloads: [(&[u8], _); 5] = [
        (b"", "%arg\n"),
        (b"plain", "payload \"plain\""),
        ("\"é\" \\ ;".as_bytes(), r#"payload "\"é\" \\ ;""#),
        (b"\0\r\n", "payload [0, 13, 10]"),
        (b"\xff1", "payload [255, 49]"),
    ];
    for (payload, printed) in payloads {
        let function = jit(move |x: Value| Log(payload.into()).apply_all([x]));
        let text = function.lower(Spec::new(DType::F64, ())).unwrap().to_string();
        assert!(text.contains(printed), "{text}");
        let program = parse(&text).unwrap();
        assert_eq!(program.to_string(), text);
        program.compile().unwrap().call(&tensors("f64[] 1")).unwrap();
        assert_eq!(LOG.take(), [format!("{} [1.0]", payload.escape_ascii())]);
    }
}

#[test]
fn bad_text_names_the_cause() {
    let faults = [
        (
            r#""test.fft.v1" %x"#,
            ErrorKind::Unsupported,
            "f.tfc:2:16: the extension family test.fft.v1 is not registered",
        ),
        (r#""test.sort.v1" %x"#, ErrorKind::Unsupported, "; there is only test.sort.v2"),
        (r#""test.sort.v2" %x payload "all""#, ErrorKind::Format, "test.sort.v2: unknown payload"),
        (r#""test.sort.v2" %x payload [256]"#, ErrorKind::Syntax, "expected a byte"),
        (
            r#""test.sort.v2" %x"#,
            ErrorKind::Syntax,
            "test.sort.v2 has 2 results, but the text names 1",
        ),
        (r#""test.sort.v2""#, ErrorKind::Shape, "test.sort.v2: it takes a vector"),
        ("%x", ErrorKind::Syntax, "expected a string"),
    ];
    for (op, kind, why) in faults {
        let source = format!("func @f(%x: f64[n]) {{\n%y = extension {op}\nreturn %y\n}}");
        assert_fails(parse(&source), kind, why);
    }
}

#[test]
fn a_family_has_a_version_and_one_type() {
    kernel!(Unversioned, "test.plain");
    let why = "`test.plain` must end in a version";
    assert_fails(tfc::extension::plan_stats::<Unversioned>(), ErrorKind::Extension, why);

    kernel!(Rival, "test.log.v1");
    impl ExtensionOp for Rival {
        fn results(&self, _: &[Spec], _: &mut Guards) -> Result<Vec<Spec>> {
            Ok(Vec::new())
        }
    }
    register::<Log>().unwrap();
    let why = "Rival both claim the family test.log.v1";
    assert_fails(register::<Rival>(), ErrorKind::Extension, why);
    assert_fails(jit(|x: Value| Rival.apply_all([x])).call(1.0), ErrorKind::Extension, why);
}
