//! The choice of backend, in a build with the `llvm` feature or without it.

use std::num::NonZeroUsize;

use tfc::{Backend, ErrorKind, Options, Program, Stage};

/// One kernel over `large` elements, and one over three.
fn program(large: usize, options: Options) -> Program {
    let source = format!(
        "func @f(%a: f32[{large}], %b: f64[3]) {{\n%x = exp %a\n%y = sin %b\nreturn %x, %y\n}}"
    );
    Program::parse(&source, "f.tfc").unwrap().with_options(options).unwrap()
}

/// How many functions of `program` go to LLVM.
fn sent_to_llvm(program: &Program) -> usize {
    program.emit(Stage::Loops).unwrap().matches("; for LLVM\n").count()
}

#[test]
fn auto_gives_llvm_only_what_takes_the_time() {
    let hot = usize::from(cfg!(feature = "llvm"));
    assert_eq!(sent_to_llvm(&program(1 << 20, Options::new())), hot);
    assert_eq!(sent_to_llvm(&program(8, Options::new())), 0);
    assert_eq!(sent_to_llvm(&program(1 << 20, Options::new().backend(Backend::Cranelift))), 0);
}

#[test]
fn auto_counts_the_turns_of_a_loop() {
    let stepped = |turns: usize| {
        let steps = tfc::jit(move |x: tfc::Value| tfc::for_loop(turns, x, |_, x| x.sin()));
        sent_to_llvm(&steps.lower(tfc::Spec::new(tfc::DType::F64, [16])).unwrap())
    };
    assert_eq!(stepped(2), 0);
    assert_eq!(stepped(1_000_000) > 0, cfg!(feature = "llvm"));
}

#[test]
fn auto_reads_the_limit_of_a_counting_while() {
    let stepped = |turns: usize| {
        let source = format!(
            "func @f(%start: i64[], %a: f64[16]) {{
               %end, %b = while %start, %a condition (%i: i64[], %x: f64[16]) {{
                 %limit = constant i64[] {turns}
                 %more = lt %i, %limit
                 return %more
               }} body (%i: i64[], %x: f64[16]) {{
                 %one = constant i64[] 1
                 %next = add %i, %one
                 %y = sin %x
                 return %next, %y
               }}
               return %b
             }}"
        );
        sent_to_llvm(&Program::parse(&source, "f.tfc").unwrap())
    };
    assert_eq!(stepped(2), 0);
    assert_eq!(stepped(1_000_000) > 0, cfg!(feature = "llvm"));
}

#[test]
fn any_number_of_threads_makes_the_same_artifact() {
    let folder = tempfile::tempdir().unwrap();
    let [alone, together] = [1, 4].map(|threads| {
        let path = folder.path().join(format!("{threads}.tfcx"));
        let options = Options::new().threads(NonZeroUsize::new(threads).unwrap());
        program(1 << 20, options).compile().unwrap().save(&path).unwrap();
        std::fs::read(path).unwrap()
    });
    assert!(alone == together);
}

#[test]
fn a_backend_has_only_its_own_ir() {
    for (backend, stage) in [(Backend::Cranelift, Stage::Llvm), (Backend::Llvm, Stage::Clif)] {
        let error = program(8, Options::new().backend(backend)).emit(stage).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
}

#[cfg(feature = "llvm")]
#[test]
fn llvm_shows_every_function() {
    let text = program(8, Options::new()).emit(Stage::Llvm).unwrap();
    let all = sent_to_llvm(&program(8, Options::new().backend(Backend::Llvm)));
    assert!(all > 2 && text.matches("define ").count() == all, "{text}");
}

#[cfg(not(feature = "llvm"))]
#[test]
fn a_build_without_llvm_names_the_feature() {
    let compiled = program(8, Options::new().backend(Backend::Llvm)).compile().map(drop);
    for error in [compiled.unwrap_err(), program(8, Options::new()).emit(Stage::Llvm).unwrap_err()]
    {
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("--features llvm"), "{error}");
    }
}
