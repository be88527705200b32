"""Checks the cost model against measured kernels.

    python benches/cost_model.py --tfc target/release/tfc --ghz 3.0 network.json program.mlir

Prints how the measured cycles of each program's kernels, on one thread, compare with the predicted.
"""

import argparse
import statistics

from compare import execute

# The clock shows in the time of a shorter kernel.
MIN_MS = 0.02


def ratios(tfc: str, program: str, ghz: float) -> list[float]:
    profile, _ = execute(tfc, "bench", program, "--random", "--profile", "--json", "--threads", 1)
    return [
        kernel["ms"] * 1e6 * ghz / kernel["predicted_cycles"]
        for kernel in profile["kernels"]
        if kernel["ms"] >= MIN_MS * kernel["runs"]
    ]


def line(name: str, ratios: list[float]) -> str:
    if len(ratios) < 2:
        return f"| {name} | {len(ratios)} | {' '.join(f'{ratio:.2f}' for ratio in ratios)} | |"
    low, *_, high = statistics.quantiles(ratios, n=10, method="inclusive")
    return f"| {name} | {len(ratios)} | {statistics.median(ratios):.2f} | {low:.2f} to {high:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--tfc", required=True, help="the tfc binary")
    parser.add_argument("--ghz", type=float, required=True, help="the processor's clock")
    options = parser.parse_args()

    print("| kernels | count | median | 10th to 90th percentile |\n|---|--:|--:|--:|")
    everything: list[float] = []
    for program in options.programs:
        own = ratios(options.tfc, program, options.ghz)
        print(line(program, own), flush=True)
        everything += own
    print(line("all", everything))


if __name__ == "__main__":
    main()
