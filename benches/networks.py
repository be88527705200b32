"""Generates tensor networks and single contractions, in the JSON that tfc reads."""

import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import opt_einsum

Network = dict[str, Any]
Term = Sequence[str]


def equation(network: Network) -> str:
    """The network in einsum notation."""
    symbols = {label: opt_einsum.get_symbol(i) for i, label in enumerate(network["size_dict"])}
    *inputs, output = (
        "".join(symbols[str(label)] for label in term)
        for term in [*network["inputs"], network["output"]]
    )
    return f"{','.join(inputs)}->{output}"


def shapes(network: Network) -> list[tuple[int, ...]]:
    sizes = network["size_dict"]
    return [tuple(sizes[str(label)] for label in term) for term in network["inputs"]]


def completed(network: Network) -> Network:
    """The network with a dtype and a path, which opt_einsum's greedy search gives if need be."""
    if "path" in network:
        return {"dtype": "f64", **network}
    path, _ = opt_einsum.contract_path(
        equation(network), *shapes(network), shapes=True, optimize="greedy"
    )
    return {"dtype": "f64", **network, "path": [list(step) for step in path]}


def build(dtype: str, inputs: Sequence[Term], output: Term, size: Callable[[str], int]) -> Network:
    return {
        "dtype": dtype,
        "inputs": [list(term) for term in inputs],
        "output": list(output),
        "size_dict": {label: size(label) for term in inputs for label in term},
    }


def einsum(dtype: str, expression: str, default: int, **sizes: int) -> Network:
    inputs, output = expression.split("->")
    return build(dtype, inputs.split(","), output, lambda label: sizes.get(label, default))


def in_turn(network: Network) -> Network:
    """The network with the path that takes in its operands one by one."""
    count = len(network["inputs"])
    return {**network, "path": [[0, 1]] + [[0, last] for last in range(count - 2, 0, -1)]}


def brick_circuit(qubits: int = 18, layers: int = 8) -> Network:
    """Layers of two-qubit gates on a state vector."""
    wires = [f"q{qubit}" for qubit in range(qubits)]
    inputs = [wires.copy()]
    for layer in range(layers):
        for qubit in range(layer % 2, qubits - 1, 2):
            after = [f"q{qubit}.{layer}", f"q{qubit + 1}.{layer}"]
            inputs.append(after + wires[qubit : qubit + 2])
            wires[qubit : qubit + 2] = after
    return in_turn(build("c64", inputs, wires, lambda _: 2))


def mps_expectation(sites: int = 30) -> Network:
    """A matrix product operator between two matrix product states."""
    inputs = [["k0", "w0", "b0"]]
    for i in range(sites):
        inputs.append([f"k{i}", f"s{i}", f"k{i + 1}"])
        inputs.append([f"w{i}", f"s{i}", f"t{i}", f"w{i + 1}"])
        inputs.append([f"b{i}", f"t{i}", f"b{i + 1}"])
    inputs.append([f"{bond}{sites}" for bond in "kwb"])
    sizes = {"k": 64, "b": 64, "w": 5, "s": 2, "t": 2}
    return in_turn(build("f64", inputs, [], lambda label: sizes[label[0]]))


def square_lattice(side: int = 8) -> Network:
    """A partition function on an open grid, contracted row by row."""

    def bonds(row: int, column: int) -> Term:
        across = [f"h{row}.{c}" for c in (column - 1, column) if 0 <= c < side - 1]
        return across + [f"v{r}.{column}" for r in (row - 1, row) if 0 <= r < side - 1]

    inputs = list(itertools.starmap(bonds, itertools.product(range(side), repeat=2)))
    return in_turn(build("f64", inputs, [], lambda _: 4))


def factor_graph(variables: int = 60, factors: int = 140) -> Network:
    """A marginal of a random Markov field, whose variables are hyperedges."""
    rng, names = random.Random(0), [f"x{i}" for i in range(variables)]
    inputs = [rng.sample(names, 2) for _ in range(factors)]
    return build("f64", inputs, inputs[0][:1], lambda _: 2)


NETWORKS: dict[str, Callable[[], Network]] = {
    "brick_circuit": brick_circuit,
    "mps_expectation": mps_expectation,
    "square_lattice": square_lattice,
    "factor_graph": factor_graph,
    "tucker": lambda: einsum("f32", "abcd,ia,jb,kc,ld->ijkl", 56, a=24, b=24, c=24, d=24),
    "matmul_768": lambda: einsum("f64", "ik,kj->ij", 768),
    "batched_8": lambda: einsum("f32", "bik,bkj->bij", 8, b=20_000),
    "ladder": lambda: einsum("f64", "aibk,kjl->abijl", 24, k=48),
}
