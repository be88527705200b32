//! The ways in which this build and this machine can make native code.

use tfc_codegen::{Backend, Settings};
use tfc_ir::Target;
use tfc_runtime::cpu::Isa;

/// Each way to compile for a machine with the caches and cores of `target`.
///
/// Cranelift takes every instruction set, and LLVM the best. LLVM is slow to compile, so only a third
/// of the values of `pick` add one of its other ways. Among those are the widest vectors of any
/// processor, which LLVM splits to suit this one.
pub fn backends(target: Target, pick: usize) -> Vec<Settings> {
    let settings = |backend: Backend, machine| Settings {
        target: backend.target(machine),
        backend,
        threads: 1,
    };
    let isas = Isa::ALL.into_iter().filter(|isa| isa.is_available());
    let machines: Vec<Target> = isas.map(|isa| target.with_isa(isa)).collect();
    let mut ways: Vec<_> = machines.iter().map(|&m| settings(Backend::Cranelift, m)).collect();
    if cfg!(feature = "llvm") {
        let (&best, lesser) = machines.split_last().expect("the host has an instruction set");
        let mut others: Vec<_> = lesser.iter().map(|&m| settings(Backend::Llvm, m)).collect();
        others.push(settings(Backend::Llvm, Target { vector_bytes: 64, ..best }));
        others.push(settings(Backend::Auto, best));
        ways.push(settings(Backend::Llvm, best));
        ways.extend(others.get(pick % (3 * others.len())));
    }
    ways
}

/// What a failure calls `settings`.
pub fn describe(Settings { target, backend, .. }: &Settings) -> String {
    format!("{backend:?}, {}, vectors of {} bytes", target.isa, target.vector_bytes)
}
