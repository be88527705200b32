"""The part of compare.py that loads a peer, run in a process of its own for each measurement.

A case is the name of a generated network, a network's .json, or FILE.py:NAME for a JAX program.
"""

import json
import math
import runpy
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networks
import numpy as np
from networks import Network

DTYPES = {"f32": np.float32, "f64": np.float64, "c64": np.complex64, "c128": np.complex128}


def load_jax() -> Any:
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def programs(file: str) -> dict[str, Any]:
    load_jax()
    return {program.__name__: program for program in runpy.run_path(file)["PROGRAMS"]}


def jax_program(case: str) -> tuple[Callable[..., Any], list[Any]]:
    file, name = case.rsplit(":", 1)
    function, arguments = programs(file)[name]()
    return function, arguments


def operands(network: Network) -> list[Any]:
    """Random operands, scaled so that the elements of the result are near one in size."""
    rng, dtype = np.random.default_rng(0), np.dtype(DTYPES[network["dtype"]])
    holders = Counter(label for term in network["inputs"] for label in set(term))
    arrays = []
    for term, shape in zip(network["inputs"], networks.shapes(network), strict=True):
        summed = {k: n for k, n in zip(term, shape, strict=True) if k not in network["output"]}
        scale = math.prod(size ** (-0.5 / holders[label]) for label, size in summed.items())
        real, imaginary = rng.standard_normal((2, *shape))
        data = (real + 1j * imaginary) / math.sqrt(2) if dtype.kind == "c" else real
        arrays.append(np.asarray(data * scale, dtype))
    return arrays


def contraction(peer: str, network: Network) -> Any:
    """The peer's function for the network, along its path."""
    import cotengra
    import opt_einsum

    problem = networks.equation(network), *networks.shapes(network)
    path = [tuple(step) for step in network["path"]]
    if peer in ("numpy", "torch"):
        return cotengra.einsum_expression(*problem, optimize=path)
    expression = opt_einsum.contract_expression(*problem, optimize=path)
    backend = {"tblis": "pytblis", "jax": "jax.numpy"}[peer]
    return lambda *arrays: expression(*arrays, backend=backend)


def read(file: Path) -> list[Any]:
    with np.load(file) as archive:
        return list(archive.values())


def expand(*cases: str) -> list[str]:
    """The cases with each file of programs replaced by its programs, or all generated ones."""
    return [
        each
        for case in cases or [*networks.NETWORKS, str(Path(__file__).with_name("programs.py"))]
        for each in ([f"{case}:{n}" for n in programs(case)] if case.endswith(".py") else [case])
    ]


def prepare(case: str, folder: str) -> str:
    """Writes the inputs, the right results and the program for tfc, and gives that file."""
    if ".py:" in case:
        jax, (function, arrays) = load_jax(), jax_program(case)
        jitted = jax.jit(function, keep_unused=True)
        file, text = Path(folder, "program.mlir"), jitted.lower(*arrays).as_text()
        results = jax.tree.leaves(jitted(*arrays))
    else:
        generate = networks.NETWORKS.get(case, lambda: json.loads(Path(case).read_text()))
        network = networks.completed(generate())
        file, text, arrays = Path(folder, "network.json"), json.dumps(network), operands(network)
        wide = [array.astype(np.promote_types(array.dtype, np.float64)) for array in arrays]
        results = [np.asarray(contraction("numpy", network)(*wide), arrays[0].dtype)]
    file.write_text(text)
    np.savez(Path(folder, "inputs.npz"), *arrays)
    np.savez(Path(folder, "expected.npz"), *results)
    return str(file)


def agrees(folder: str) -> bool:
    """Whether tfc's results are right, to a tolerance relative to their largest element."""

    def close(actual: Any, expected: Any) -> bool:
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return False
        if expected.dtype.kind not in "fc":
            return bool(np.array_equal(actual, expected))
        tolerance = 1e-8 if np.finfo(expected.dtype).bits == 64 else 2e-4
        return bool((abs(actual - expected) <= tolerance * abs(expected).max(initial=0)).all())

    actual, expected = (read(Path(folder, f"{name}.npz")) for name in ("actual", "expected"))
    return len(actual) == len(expected) and all(map(close, actual, expected))


def bench(peer: str, case: str, folder: str, seconds: str) -> dict[str, Any]:
    """Times a peer as `tfc bench --json` times tfc."""
    # Imports come before the clock starts.
    library = load_jax() if peer == "jax" else __import__({"tblis": "pytblis"}.get(peer, peer))
    __import__("cotengra")
    arrays = read(Path(folder, "inputs.npz"))
    if peer == "torch":
        arrays = [library.from_numpy(array).clone() for array in arrays]
    elif peer == "jax":
        arrays = library.block_until_ready(library.device_put(arrays))
    program = jax_program(case)[0] if ".py:" in case else None

    start = time.perf_counter()
    function = program or contraction(peer, json.loads(Path(folder, "network.json").read_text()))
    function = library.jit(function) if peer == "jax" else function
    finish = library.block_until_ready if peer == "jax" else lambda _: None

    def call(since: float) -> float:
        finish(function(*arrays))
        return (time.perf_counter() - since) * 1e3

    first_ms, deadline = call(start), time.perf_counter() + float(seconds)
    run_ms: list[float] = []
    while len(run_ms) < 3 or (len(run_ms) < 1000 and time.perf_counter() < deadline):
        run_ms.append(call(time.perf_counter()))
    return {"first_ms": first_ms, "run_ms": run_ms}


JOBS: list[Callable[..., object]] = [expand, prepare, agrees, bench]

if __name__ == "__main__":
    print(json.dumps({job.__name__: job for job in JOBS}[sys.argv[1]](*sys.argv[2:])))
