"""Times tfc beside its peers on the same cores and inputs, after checking its results.

    python benches/compare.py --tfc target/release/tfc
    python benches/compare.py --tfc target/release/tfc tucker my_network.json my_programs.py

Without cases it runs all that it can generate. Every engine has a process of its own, and follows
the network's path. This process loads no numerical library, so the peak memory of each is its own.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import report
from report import Measurement, Row

WORKER = [sys.executable, "-B", str(Path(__file__).with_name("worker.py"))]


class Failure(Exception):
    """A command failed, or tfc gave a wrong result."""


def execute(*command: object) -> tuple[Any, float]:
    """The JSON that a command prints, if any, and its peak resident memory in MiB."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise Failure(f"this failed: {shlex.join(words)}")
    return json.loads(output or "null"), usage.ru_maxrss / 1024


def measure(*command: object) -> Measurement:
    times, peak_mib = execute(*command)
    return Measurement(min(times["run_ms"]), times["first_ms"], peak_mib)


def compare(case: str, folder: Path, options: argparse.Namespace) -> Row:
    program = Path(execute(*WORKER, "prepare", case, folder)[0])
    call = [program, folder / "inputs.npz", "--no-cache", "--threads", options.threads]
    call += shlex.split(options.tfc_args)
    execute(options.tfc, "run", *call, "-o", folder / "actual.npz")
    if not execute(*WORKER, "agrees", folder)[0]:
        raise Failure("tfc's result is wrong")

    is_network = program.suffix == ".json"
    commands = {
        peer: [*WORKER, "bench", peer, case, folder, options.seconds]
        for peer in (options.peers.split(",") if is_network else ["jax"])
    }
    if is_network:
        for name, _, binary in (peer.partition("=") for peer in options.external):
            commands[name] = [binary, program, options.threads, options.seconds]
    peers = {name: measure(*command) for name, command in commands.items()}
    tfc = measure(options.tfc, "bench", *call, "--seconds", options.seconds, "--json")
    if not is_network:
        return Row(case.rsplit(":", 1)[1], "programs", tfc, peers)
    is_pair = len(json.loads(program.read_text())["inputs"]) <= 2
    return Row(Path(case).stem, "contractions" if is_pair else "networks", tfc, peers)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", help="a generated network's name, a .json, or a .py with PROGRAMS")
    add("--tfc", required=True, help="the tfc binary")
    add("--tfc-args", default="", help="more flags for it, such as '--order auto'")
    add("--peers", default="numpy,tblis,torch,jax", help="the peers for networks")
    add(
        "--external",
        action="append",
        default=[],
        metavar="NAME=BINARY",
        help="another peer: BINARY NETWORK THREADS SECONDS prints what tfc bench --json does",
    )
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--seconds", type=float, default=1.0, help="how long to time each engine")
    add("--plot", type=Path, help="draw the ratios to this .svg or .png")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    for pool in ("OMP", "OPENBLAS", "MKL", "TBLIS", "RAYON"):
        os.environ[f"{pool}_NUM_THREADS"] = str(options.threads)

    cases, rows = execute(*WORKER, "expand", *options.cases)[0], []
    print(report.HEADER)
    for case in cases:
        try:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(compare(case, Path(folder), options))
            print(rows[-1], flush=True)
        except (Failure, OSError) as failure:
            print(f"{case}: {failure}", file=sys.stderr)
    print(report.summary(rows))
    if options.plot and rows:
        report.plot(rows, options.plot)
    return int(len(rows) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
