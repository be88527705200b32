"""Exports a small classifier for any batch size, and what JAX makes of a few samples.

It writes `predict.mlir` and `samples.h` to the current folder.
"""

from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

FEATURES, HIDDEN, CLASSES, SAMPLES = 4, 16, 3, 20

rng = np.random.default_rng(0)
w1, b1, w2, samples = (
    rng.standard_normal(shape, np.float32)
    for shape in [(FEATURES, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (SAMPLES, FEATURES)]
)


def predict(x: jax.Array) -> jax.Array:
    """The probability of each class, for each row of `x`. The weights become constants."""
    return jax.nn.softmax(jax.nn.relu(x @ w1 + b1) @ w2 / 4)


def c_array(name: str, matrix: ArrayLike) -> str:
    rows = (", ".join(f"{number:.8e}f" for number in row) for row in np.asarray(matrix))
    return f"static const float {name}[] = {{\n" + "".join(f"    {r},\n" for r in rows) + "};\n"


def main() -> None:
    # Without this, the module would hold the paths of Python files.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"batch, {FEATURES}"), np.float32)
    Path("predict.mlir").write_text(jax.export.export(jax.jit(predict))(x).mlir_module())

    banner = f"/* Written by export.py, with JAX {jax.__version__}. */\n"
    counts = f"enum {{ FEATURES = {FEATURES}, CLASSES = {CLASSES}, SAMPLES = {SAMPLES} }};\n"
    arrays = c_array("samples", samples), c_array("expected", jax.jit(predict)(samples))
    Path("samples.h").write_text("\n".join([banner, counts, *arrays]))


if __name__ == "__main__":
    main()
