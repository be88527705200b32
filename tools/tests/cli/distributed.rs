//! `tfc run --distributed`, under Open MPI's `mpirun` on the loopback interface.

use std::fs;
use std::process::{Command, Output, Stdio};

use crate::shares::{LONG, await_progress, next_slice, sandbox};
use crate::{Sandbox, filled};

/// The timeout turns a hang into a failure.
const FLAGS: &str = "--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca pml ob1 \
                     --mca btl self,tcp --oversubscribe --allow-run-as-root --timeout 120";

/// A job that has, for each of `groups`, so many ranks that run with these arguments.
fn job(sandbox: &Sandbox, groups: &[(usize, &str)]) -> Command {
    let mut command = Command::new("mpirun");
    command.args(FLAGS.split_whitespace()).stdin(Stdio::null());
    command.current_dir(sandbox.path("")).env("TFC_CACHE_DIR", sandbox.path("cache"));
    for (position, (ranks, arguments)) in groups.iter().enumerate() {
        command.args((position > 0).then_some(":")).args(["-n", &ranks.to_string()]);
        command.args([env!("CARGO_BIN_EXE_tfc"), "run", "--distributed"]);
        command.args(arguments.split_whitespace());
    }
    command
}

/// What a job that succeeds prints.
#[track_caller]
fn ok(sandbox: &Sandbox, ranks: usize, arguments: &str) -> String {
    let Output { status, stdout, stderr } = job(sandbox, &[(ranks, arguments)]).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[test]
fn any_number_of_ranks_gives_the_bits_of_one_process() {
    let sandbox = sandbox();
    let unsliced = sandbox.read("sliced.json").replace("sliced", "ignored").replace(": 6", ": 601");
    sandbox.write("tall.json", &unsliced);
    sandbox.write("few.json", &sandbox.read("sliced.json").replace(r#"["k", "i"]"#, r#"["m"]"#));
    for (ranks, arguments) in [
        (1, "sliced.json"),
        (4, "sliced.json --semiring log-sum-exp"),
        (2, "tall.json --memory-limit 4KiB --no-cache"),
        (3, "long.json"),
        (5, "few.json"),
    ] {
        sandbox.ok(&format!("run {arguments} --random -o plain.npy"));
        ok(&sandbox, ranks, &format!("{arguments} --random -o shared.npy"));
        assert!(sandbox.load("shared.npy").identical(&sandbox.load("plain.npy")), "{arguments}");
    }
    assert_eq!(ok(&sandbox, 3, "sliced.json --random"), sandbox.ok("run sliced.json --random"));
}

#[test]
fn a_failure_or_a_disagreement_on_one_rank_ends_all() {
    let (sandbox, usual) = (sandbox(), "sliced.json --random -o y.npy");
    sandbox.save("ones.npy", &filled(&[6, 40], 1.0));
    for (first, last, phrase) in [
        (usual, "missing.json --random", "rank 2: cannot read missing.json"),
        (usual, "sliced.json ones.npy --random", "rank 2: rank 0 has other inputs"),
        (usual, "sliced.json --random --semiring max-plus", "rank 2: rank 0 has another plan"),
        (usual, "sliced.json --random --slices 1/2", "rank 2: rank 0 has another share"),
        ("sliced.json --random --resume ones.npy", usual, "rank 0: cannot resume from ones.npy"),
    ] {
        let Output { status, stderr, .. } =
            job(&sandbox, &[(2, first), (1, last)]).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(1) && message.contains(phrase), "{status}: {message}");
        assert!(!sandbox.path("y.npy").exists());
    }
}

#[test]
fn a_run_goes_on_with_another_number_of_ranks() {
    let (sandbox, arguments) = (sandbox(), "long.json --random --resume state -o resumed.npy");
    sandbox.ok("run long.json --random -o plain.npy");
    let mut alone = sandbox.command(&format!("run {arguments}")).spawn().unwrap();
    await_progress(&sandbox, &mut alone, "state", 0);
    alone.kill().unwrap();
    alone.wait().unwrap();
    assert!(fs::metadata(sandbox.path("resumed.npy")).is_err(), "the run was not cut short");

    ok(&sandbox, 2, arguments);
    assert_eq!(next_slice(&sandbox, "state"), Some(LONG));
    assert!(sandbox.load("resumed.npy").identical(&sandbox.load("plain.npy")));
}
